"""Estimators that follow scikit-learn's conventions."""

from cvxsimplex.estimators.density import MixtureDensity
from cvxsimplex.estimators.pca import SparsePCA
from cvxsimplex.estimators.phase_retrieval import SparsePhaseRetrieval
from cvxsimplex.estimators.regression import SimplexRegression
from cvxsimplex.estimators.tomography import StateTomography

__all__ = [
    "MixtureDensity",
    "SimplexRegression",
    "SparsePCA",
    "SparsePhaseRetrieval",
    "StateTomography",
]
