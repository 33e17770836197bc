"""What surveys measure, computed from a power spectrum."""
