"""Straight lines as machine code, through llvmlite. NumPy's evaluator says what the bits are."""
