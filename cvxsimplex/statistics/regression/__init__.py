"""Least squares on either domain: the methods of the simplex paper, and their criteria."""
