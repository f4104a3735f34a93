"""What `refimpl.__all__` offers. Import these names from `refimpl` itself."""
