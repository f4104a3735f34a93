"""The IR over real numbers: what a kernel gives if no step rounds, and each step's own error."""
