"""The reference evaluator: each value is a NumPy array with a lane for each invocation."""
