"""The one form in which every kernel and model is run."""
