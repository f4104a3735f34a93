"""The IR over intervals: all that a device may return, if each step errs as far as it may."""
