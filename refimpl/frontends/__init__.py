"""From each kind of source to the IR."""
