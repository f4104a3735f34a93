"""One module for each command, exposing `command`. They import the library only when run."""
