"""Estimators that follow scikit-learn's conventions."""

from cvxsimplex.estimators.regression import SimplexRegression

__all__ = ["SimplexRegression"]
