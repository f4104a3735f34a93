"""The ways to run the IR."""
