"""Formulas as ops: from a user's text to a checked tree, and from the tree to true values."""
