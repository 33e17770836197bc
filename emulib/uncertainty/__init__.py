"""Error bars, and the errors of held-out runs."""
