"""Closed forms: the background, linear theory, tails and transforms."""
