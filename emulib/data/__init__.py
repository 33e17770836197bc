"""Spaces, axes, outputs, tables and datasets."""
