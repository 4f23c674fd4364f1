"""Sparse weights that sum to one, and low-rank matrices of trace one, in CVXPY."""

from cvxsimplex.core.domains import project_simplex, project_spectraplex
from cvxsimplex.core.errors import LimitWarning, ModelWarning
from cvxsimplex.core.path import Path
from cvxsimplex.core.result import Result
from cvxsimplex.modeling.atoms import inv_l2, inv_linf, neg_l2, weighted_l1
from cvxsimplex.modeling.sets import Cardinality, Rank, Simplex, Spectraplex
from cvxsimplex.modeling.solve import solve
from cvxsimplex.arrays import simplex_lstsq
from cvxsimplex.modeling.path import path
from cvxsimplex.modeling.dantzig_set import DantzigSet
from cvxsimplex.selecting import select, cross_validate
from cvxsimplex.core.result import Selection
from cvxsimplex.modeling.measurements import pauli_expectations, quadratic_measurements
from cvxsimplex.arrays import mixed_norm_bounds
from cvxsimplex.core.mixed_norm import OneSparseDictionary
from cvxsimplex.modeling.mixed.atom import mixed_norm
