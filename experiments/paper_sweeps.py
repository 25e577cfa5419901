"""The three sweeps of the JQSP paper, and the evidence for its claims C10 to C12.

    python experiments/paper_sweeps.py wsdream

As in the paper, one setting changes at a time, the density is 30%, and the tables are for response time.
"""

from claims import SWEEP_CLAIMS, SWEEPS, evidence_table
from study_options import parse, show, stop_unless_complete

import jqsp_jax as jq
from jqsp_jax.evaluation.benchmark.report.tables import sweep_table


def main():
    arguments = parse(__doc__, "paper-sweeps", densities=[0.3])
    grid = {"models": ["jqsp"], "densities": arguments.densities, "sweep": SWEEPS}
    results = jq.benchmark(jq.read(arguments.data), arguments.output, **grid, **arguments.options)
    stop_unless_complete(results)
    runs = results.sweeps.query("attribute == 'rt'")
    show(
        sweep_table(results, "rt"),
        evidence_table(runs.assign(model=runs["setting"] + "=" + runs["value"]), SWEEP_CLAIMS),
    )


if __name__ == "__main__":
    main()
