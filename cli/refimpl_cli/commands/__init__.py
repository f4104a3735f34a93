"""One module for each command, exposing `command`. The library loads only when one is run."""
