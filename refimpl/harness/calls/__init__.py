"""From the description of a call, and a kernel's signature, to launches."""
