"""Tables to measurements: ids, attributes, context, splits, data sets and the simulator."""
