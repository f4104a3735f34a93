"""The refimpl command."""
