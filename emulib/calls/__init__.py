"""From a caller's names, units and shapes to a formula, and back.

A quantity, such as an output's values, builds a call signature (`Signature`) for the names that a
caller gives. That validates the arguments (`InputValidator`), and holds the compiled formula. A
model's `Dispatcher` caches both, so that a repeated call at one point goes straight to the kernels.
"""
