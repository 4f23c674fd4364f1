"""The recogniser, and the route from it to our own solvers."""
