"""Reading CVXPY's expression trees into arrays, before CVXPY compiles them."""
