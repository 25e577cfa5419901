"""Choosing services from the predictions of a fitted model.

Read the modules in this order:

1. `query`: turns the ids, descriptions and tables in a query into rows of the model.
2. `failures` and `beliefs`: how a service fails for a user, and how sure the model is of its values.
3. `ranking`: the one rule that says which of two services is better.
4. `requirements` and `current`: limits that a service must meet, and today's choices.
5. `choosing`: the choice and the fallback in each group. `shortfalls` tells of those that are missing.
6. `recommending`: those choices as a table. `preferred` ranks by a preference net instead.
7. `similarity`: the nearest neighbours of a user or a service.
8. `voting`: the services that a group of users votes for.

The package `planning` says what to measure next, and `page` shows the choices as a web page.
The package `preferences` holds the preference nets. It ranks any table, and needs no model.
"""
