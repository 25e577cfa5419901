"""The three sweeps of the JQSP paper, and the evidence for its claims C10 to C12.

    python experiments/paper_sweeps.py wsdream
    python experiments/paper_sweeps.py wsdream --runs 3 --sweep components=1,3,5 --sweep width=16,64,128

As in the paper, one setting changes at a time, the density is 30%, and the tables are for response time.
"""

from claims import SWEEPS, AcrossSplits, evidence_table, sweep_claims
from study_options import parse, show, stop_unless_complete, with_variants

import jqsp_jax as jq
from jqsp_jax.evaluation.benchmark.report.tables import sweep_table


def one_sweep(text):
    setting, _, values = text.partition("=")
    return setting, [int(value) for value in values.split(",")]


OPTIONS = {
    "--model": {"default": "jqsp", "help": "such as jqsp-sum-keys; default: %(default)s"},
    "--sweep": {
        "type": one_sweep,
        "action": "append",
        "metavar": "KEY=V1,V2",
        "help": "sweep only this; may be repeated",
    },
}


def main():
    arguments = parse(__doc__, "paper-sweeps", densities=[0.3], more=OPTIONS)
    sweeps = dict(arguments.sweep or SWEEPS)
    grid = {"models": with_variants([arguments.model]), "densities": arguments.densities, "sweep": sweeps}
    results = jq.benchmark(jq.read(arguments.data), arguments.output, **grid, **arguments.options)
    stop_unless_complete(results)
    runs = results.sweeps.query("attribute == 'rt'")
    evidence = AcrossSplits(runs.assign(model=runs["setting"] + "=" + runs["value"]))
    show(sweep_table(results, "rt"), evidence_table(evidence, sweep_claims(sweeps)))


if __name__ == "__main__":
    main()
