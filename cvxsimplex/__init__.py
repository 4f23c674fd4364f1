"""Sparse weights that sum to one, and low-rank matrices of trace one, in CVXPY."""

from cvxsimplex.arrays import mixed_norm_bounds, mixture_weights, simplex_lstsq
from cvxsimplex.core.domains import project_simplex, project_spectraplex
from cvxsimplex.core.errors import LimitWarning, ModelWarning
from cvxsimplex.core.mixed_norm import OneSparseDictionary
from cvxsimplex.core.path import Path
from cvxsimplex.core.result import Result, Selection
from cvxsimplex.modeling.atoms import inv_l2, inv_linf, neg_l2, weighted_l1
from cvxsimplex.modeling.dantzig_set import DantzigSet
from cvxsimplex.modeling.measurements import pauli_expectations, quadratic_measurements
from cvxsimplex.modeling.mixed.atom import mixed_norm
from cvxsimplex.modeling.path import path
from cvxsimplex.modeling.sets import Simplex, Spectraplex
from cvxsimplex.modeling.size_sets import Cardinality, Rank
from cvxsimplex.modeling.solve import solve
from cvxsimplex.selecting.choose import cross_validate, select

__all__ = [
    "Cardinality",
    "DantzigSet",
    "LimitWarning",
    "ModelWarning",
    "OneSparseDictionary",
    "Path",
    "Rank",
    "Result",
    "Selection",
    "Simplex",
    "Spectraplex",
    "cross_validate",
    "inv_l2",
    "inv_linf",
    "mixed_norm",
    "mixed_norm_bounds",
    "mixture_weights",
    "neg_l2",
    "path",
    "pauli_expectations",
    "project_simplex",
    "project_spectraplex",
    "quadratic_measurements",
    "select",
    "simplex_lstsq",
    "solve",
    "weighted_l1",
]
