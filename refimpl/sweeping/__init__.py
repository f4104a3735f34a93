"""Every input, or a stated sample of them, judged in units that can run anywhere in any order."""
