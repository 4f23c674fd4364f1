"""Algorithms on plain arrays. Nothing here imports CVXPY."""
