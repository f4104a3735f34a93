"""Array libraries as devices. None is imported until its device is opened."""
