"""Choosing services from the predictions of a fitted model.

Read the modules in this order:

1. `query`: turns the ids, descriptions and tables in a query into rows of the model.
2. `failures`: how badly a service fails for a user.
3. `ranking`: the one rule that says which of two services is better.
4. `recommending`: the best services for a user, by one attribute or by a preference net.
5. `similarity`: the nearest neighbours of a user or a service.
6. `voting`: the services that a group of users votes for.

The package `preferences` holds the preference nets. It ranks any table, and needs no model.
"""
