"""Data sets whose layout is known, so that nothing about their measurements is guessed.

`wsdream` and `movielens` read public data, and `download` fetches the first.

`simulated_network` makes up a network, and `simulator` calls its pairs once. `simulated_history` makes it
change with time, and `timed_simulator` probes it for days.
"""
