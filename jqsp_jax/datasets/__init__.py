"""Data sets whose layout is known, so that nothing about their measurements is guessed.

`wsdream` and `movielens` read public data, `download` fetches the first, and `simulator` makes up a network.
"""
