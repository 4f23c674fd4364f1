"""The choice of a native solver and an outer method for a `Problem`."""
