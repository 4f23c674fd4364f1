"""The unit vector of largest variance that has at most k nonzeros, by local search."""
