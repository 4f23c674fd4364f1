"""Branch and bound: the proof that a point is within a gap of the global minimum."""
