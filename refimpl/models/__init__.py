"""Real implementations, bit for bit."""
