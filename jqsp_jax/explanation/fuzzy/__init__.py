"""A multi-task Takagi-Sugeno-Kang (TSK) fuzzy regressor for plain tables. It knows nothing about QoS.

A rule says "IF the inputs are near this centre THEN the target is this linear function of them". The IF part
is the rule's *antecedent*, and the THEN part is its *consequent*. A rule's *firing strength* is its weight in
the prediction for one row. A *task*, as in multi-task learning, is one target column.

Read the modules in this order:

1. `fitting`: `fit_rules`, which calls the next four in turn. Its settings are in `config`.
2. `training_tables`: checks the caller's tables, and pools their rows.
3. `clustering`: fuzzy c-means, which places the rules.
4. `antecedents`: the firing strengths and the design matrix.
5. `solver`: the consequents, as a shared part and a part for each task.
6. `tsk_model`: the fitted `FuzzyRules` and its file.
7. `search`: `search_rules`, which chooses the settings by cross-validation.

`training.float64` gives them double precision.
The method is that of Zhao et al., "Multi-task TSK fuzzy system
modeling based on inter-task common and special structure decomposition", CAAI Transactions on Intelligent
Systems 16(4), 2021.
"""
