"""Faults of place: outputs that are wrong because of where they lie."""
