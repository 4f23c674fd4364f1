"""Choosing a solution from a path that the user declared."""
