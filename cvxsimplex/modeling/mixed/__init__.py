"""The mixed atomic norm in CVXPY problems."""
