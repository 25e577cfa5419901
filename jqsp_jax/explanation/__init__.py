"""Multi-task fuzzy rules, on plain tables (`fitting`) and as an account of a QoS model (`surrogate`).

The method is that of Zhao et al., "Multi-task TSK fuzzy system modeling based on inter-task common and
special structure decomposition", CAAI Transactions on Intelligent Systems 16(4), 2021.
"""
