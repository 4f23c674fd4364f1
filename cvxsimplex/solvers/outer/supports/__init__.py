"""The search for the best support of at most k entries."""
