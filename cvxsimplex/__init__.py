"""Sparse weights that sum to one, and low-rank matrices of trace one, in CVXPY."""

from cvxsimplex.api.arrays import (
    mixed_norm_bounds,
    mixture_weights,
    project_simplex,
    project_spectraplex,
    simplex_lstsq,
)
from cvxsimplex.api.path import path
from cvxsimplex.api.select import cross_validate, select
from cvxsimplex.api.solve import solve
from cvxsimplex.core.errors import LimitWarning, ModelWarning
from cvxsimplex.language.atoms import inv_l2, inv_linf, neg_l2, weighted_l1
from cvxsimplex.language.dantzig_set import DantzigSet
from cvxsimplex.language.dictionary import OneSparseDictionary
from cvxsimplex.language.measurements import (
    measurement_probabilities,
    pauli_expectations,
    quadratic_measurements,
)
from cvxsimplex.language.mixed_norm import mixed_norm
from cvxsimplex.language.norm0 import norm0
from cvxsimplex.language.sets import Simplex, Spectraplex
from cvxsimplex.language.size_sets import Cardinality, Rank
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Result, Selection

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
    "measurement_probabilities",
    "mixed_norm",
    "mixed_norm_bounds",
    "mixture_weights",
    "neg_l2",
    "norm0",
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
