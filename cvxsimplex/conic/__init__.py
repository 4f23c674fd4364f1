"""A convex solver for any statement, through CVXPY's conic solvers; and the bridge to DCCP."""
