"""Arrays, their namespace, splines and compiled kernels."""
