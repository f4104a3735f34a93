"""One module for each family of causes. `fitting` decides which of them fit."""
