"""From measurements to a posterior, and the runs that it needs."""
