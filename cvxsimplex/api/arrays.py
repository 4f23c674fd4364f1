"""The public functions on plain arrays that need a solver."""

from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core import mixed_norm
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain, onto_simplex
from cvxsimplex.core.errors import InputError
from cvxsimplex.inputs.arrays import as_array, as_hermitian, as_row_weights, require_same_rows
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.inputs.numbers import as_count, as_number
from cvxsimplex.inputs.options import read_options
from cvxsimplex.solvers.convex.mixture_rows import from_logs


@cache
def _lstsq() -> ModuleType:
    from cvxsimplex.solvers.native import lstsq  # importing Numba takes a while

    return lstsq


def simplex_lstsq(
    X: Any,
    y: Any,
    *,
    penalty: float = 0.0,
    max_nonzeros: int | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Array:
    """Return argmin ‖Xβ − y‖₂² / n − penalty · ‖β‖₂² over β ≥ 0 with Σβ = 1.

    The result has exact zeros off its support. A y of shape (n,) gives (p,), and (n, k) gives
    (p, k). Many columns share one Gram matrix and are read in chunks, so a memory-mapped y stays
    on disk. X may be sparse. The rows of a labelled y are matched to those of a labelled X.

    Args:
        penalty: The weight of the negative ℓ₂ penalty. With it the minimum is a local one.
        max_nonzeros: A limit on the nonzeros of each solution, met by a local search. A column
            gets the same search, and the same fit, alone or in a matrix.
        n_jobs: joblib workers for the chunks. It does not change the answer.
        verbose: Whether to show a progress bar over the chunks.
    """
    if type(y) is not np.ndarray:
        y = rows_like(X, "y", y)
    is_lazy = isinstance(y, np.ndarray) or sp.issparse(y)
    if is_lazy and y.ndim == 2 and 0 not in y.shape:
        y = sp.csc_array(y) if sp.issparse(y) else y
    else:
        y = as_array("y", y, (1, 2), finite=False)
    X = as_array("X", X, (2,), sparse=True, finite=False)
    require_same_rows(X, "y", y)
    penalty = (
        0.0
        if type(penalty) is float and not penalty
        else as_number("penalty", penalty, zero_ok=True)
    )
    limit = None if max_nonzeros is None else as_count("max_nonzeros", max_nonzeros)
    if y.ndim == 1:
        return _lstsq().one_target(X, penalty, limit, y)
    return _lstsq().many_targets(X, penalty, limit, y, read_options(n_jobs=n_jobs, verbose=verbose))


def mixture_weights(
    likelihoods: Any, sample_weight: Any = None, *, log: bool = False, tol: float = 1e-7
) -> Array:
    """Return argmax Σᵢ sᵢ log(Σⱼ Lᵢⱼ wⱼ) over w ≥ 0 with Σw = 1, with exact zeros.

    It stops when maxⱼ Σᵢ sᵢ Lᵢⱼ / (Lw)ᵢ − 1 ≤ tol, for sᵢ scaled to sum to one. That gap bounds
    how far the mean log-likelihood is from its maximum.

    Args:
        likelihoods: L, of shape (n, p), dense or sparse. The scale of a row does not matter.
        sample_weight: The nonnegative row weights s; equal by default.
        log: Whether `likelihoods` holds logarithms, in which −∞ stands for zero.
    """
    from cvxsimplex.solvers.convex.mixture import likeliest_weights

    if log and sp.issparse(likelihoods):
        raise ValueError("Log-likelihoods must be dense: an entry left out could mean 0 or −∞.")
    L = as_array("likelihoods", likelihoods, (2,), sparse=True, finite=False)
    weights = as_row_weights(
        likelihoods, 1.0 if sample_weight is None else sample_weight, L.shape[0]
    )
    return likeliest_weights(from_logs(L) if log else L, weights, as_number("tol", tol))


def mixed_norm_bounds(B: Any, gamma: float) -> tuple[float, float]:
    """Return proved bounds (lower, upper) on the mixed atomic norm of a real matrix.

    The lower is ‖B‖∗ + γ (Σ row norms + Σ column norms) + γ² ‖B‖₁, and the upper is the cost of a
    decomposition. They meet on rank-one matrices, on direct sums of those, and at γ = 0.
    """
    from cvxsimplex.solvers.factored.growth import decompose

    B, gamma = as_array("B", B, (2,)), as_number("gamma", gamma, zero_ok=True)
    size = float(np.abs(B).max()) or 1.0
    upper = mixed_norm.cost(decompose(B / size, gamma), gamma)
    return size * min(mixed_norm.lower_bound(B / size, gamma), upper), size * upper


def project_simplex(
    v: Any, total: float = 1.0, max_nonzeros: int | None = None, axis: int = -1
) -> Array:
    """Return argmin ‖x − v‖₂ over x ≥ 0 with Σx = total, for each slice of `v` along `axis`.

    With `max_nonzeros`, x also has at most that many nonzeros. That projection is exact too:
    it keeps the largest entries (the first, among equals) and projects them.
    """
    v = as_array("v", v)
    if axis not in range(-v.ndim, v.ndim):
        raise InputError(f"axis must be an axis of v, whose shape is {v.shape}, not {axis!r}.")
    limit = None if max_nonzeros is None else as_count("max_nonzeros", max_nonzeros)
    projected = onto_simplex(np.moveaxis(v, axis, -1), as_number("total", total), limit)
    return np.moveaxis(projected, -1, axis)


def project_spectraplex(B: Any, trace: float = 1.0, max_rank: int | None = None) -> Array:
    """Return argmin ‖Z − B‖_F over Z ⪰ 0 with tr Z = trace and, if given, rank Z ≤ max_rank.

    `B` is real symmetric or complex Hermitian. Its eigenvalues are projected on the simplex.
    """
    B = as_hermitian("B", B)
    limit = None if max_rank is None else as_count("max_rank", max_rank)
    return SpectraplexDomain(len(B), as_number("trace", trace)).project(B, limit)
