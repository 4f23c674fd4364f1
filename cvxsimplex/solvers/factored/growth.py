"""The name under which `api.arrays` imports `decomposition.decompose`."""

from cvxsimplex.solvers.factored.decomposition import decompose

__all__ = ["decompose"]
