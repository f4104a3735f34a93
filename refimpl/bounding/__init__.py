"""What a conformant device may return for a kernel: `bound`, and the rule `conformant`."""
