"""Where to run next, and where runs fail."""
