"""A spectrum that is the consensus of N-body suites, as a correction to a halo model."""
