"""Named parts: how they are found, copied, described and checked."""
