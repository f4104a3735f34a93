"""Running a kernel on values other than bits, such as intervals or real numbers."""
