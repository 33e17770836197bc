"""Surveys' analyses as TOML files, and those of some published results."""
