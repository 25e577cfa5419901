"""Explains any fitted QoS model with a few IF-THEN rules that imitate it (a surrogate model).

The package `fuzzy` fits such rules to any table of numbers. The modules here build that table from a model,
and present the result. Read them in this order:

1. `surrogate`: `explain`, which draws pairs, fits the rules, and tests them on held-out pairs.
2. `pair_inputs`: the inputs that rules can use. It builds on `side_view` and `leave_one_out`.
3. `attribute_scale` and `input_selection`: which attributes become logarithms, and which inputs are kept.
4. `explanation`: the result of `explain`. `qos_rules` converts its rules to the units of the measurements.
5. `pair_explanation` and `nearest_measurements`: the explanation of one prediction.
6. `text_report` and `plot`: what `jqsp explain` prints and draws, with the phrases of `wording`.

`changes` stands apart: it lists the incidents of a log, which `jqsp_jax.timeline` finds.
"""
