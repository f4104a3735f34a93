"""Files for boards with no Python: a set's bits, and what a rule accepts for each element."""
