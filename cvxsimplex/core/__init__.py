"""Plain-array descriptions of problems and results. Nothing here imports CVXPY."""
