"""The convex solvers. Each says which parts of a `Problem` it accepts."""
