"""Estimators that follow scikit-learn's conventions."""

from cvxsimplex.estimators.regression import SimplexRegression
from cvxsimplex.estimators.tomography import StateTomography

__all__ = ["SimplexRegression", "StateTomography"]
