"""The public functions on plain arrays."""

from functools import cache
from types import ModuleType
from typing import cast

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core import mixed_norm
from cvxsimplex.core.arrays import Array, Matrix, SparseMatrix, dense
from cvxsimplex.core.domains import SpectraplexDomain, onto_simplex
from cvxsimplex.core.errors import InputError
from cvxsimplex.inputs.arrays import (
    as_array,
    as_hermitian,
    as_row_weights,
    require_finite,
    require_same_rows,
)
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.inputs.numbers import as_count, as_number
from cvxsimplex.inputs.options import read_options
from cvxsimplex.inputs.residual_weights import as_caps, weighted_targets
from cvxsimplex.inputs.types import Data
from cvxsimplex.solvers.convex.mixture_rows import from_logs


def simplex_lstsq(
    X: Data,
    y: Data,
    *,
    penalty: float = 0.0,
    max_nonzeros: int | None = None,
    sample_weight: Data | None = None,
    max_weight: Data | None = None,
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
        sample_weight: Weights w of shape (n,), or of y's own shape. The loss becomes Σ w r² / Σ w
            for each target. Where w is zero, y may be NaN, so ``~np.isnan(y)`` skips its gaps.
        max_weight: A cap on β, as one number or one for each column of X. With a cap or with
            weights, y is read whole.
        n_jobs: joblib workers for the chunks. It does not change the answer.
        verbose: Whether to show a progress bar over the chunks.
    """
    # A small fit takes microseconds, so plain arrays and default arguments skip what they can.
    is_plain_vector = type(y) is np.ndarray and y.ndim == 1
    targets = as_array("y", y, (1,), finite=False) if is_plain_vector else _as_targets(X, y)
    design = as_array("X", X, (2,), sparse=True, finite=False)
    require_same_rows(design, "y", targets)
    is_default_penalty = type(penalty) is float and not penalty
    penalty = 0.0 if is_default_penalty else as_number("penalty", penalty, zero_ok=True)
    max_size = None if max_nonzeros is None else as_count("max_nonzeros", max_nonzeros)
    if sample_weight is not None or max_weight is not None:
        from cvxsimplex.solvers.native.weighted_lstsq import WeightedLstsq

        require_finite("X", design)
        Y, shares = weighted_targets(X, y, 1.0 if sample_weight is None else sample_weight)
        caps = as_caps(X, 1.0 if max_weight is None else max_weight, design.shape[1])
        options = read_options(n_jobs=n_jobs, verbose=verbose)
        weights = WeightedLstsq(design, caps, penalty, max_size).solve(Y, shares, options)
        return weights[:, 0] if targets.ndim == 1 else weights
    if targets.ndim == 1:
        return _lstsq_module().one_target(design, penalty, max_size, targets)
    options = read_options(n_jobs=n_jobs, verbose=verbose)
    return _lstsq_module().many_targets(design, penalty, max_size, targets, options)


def _as_targets(X: Data, y: Data) -> Matrix:
    """A matrix of targets is left unread, to be converted one chunk at a time."""
    y = rows_like(X, "y", y)
    if isinstance(y, np.ndarray) and _is_nonempty_matrix(y):
        return y
    if sp.issparse(y) and _is_nonempty_matrix(matrix := cast(SparseMatrix, y)):
        return sp.csc_array(matrix)
    return as_array("y", y, (1, 2), finite=False)


def _is_nonempty_matrix(data: Matrix) -> bool:
    return data.ndim == 2 and 0 not in data.shape


@cache
def _lstsq_module() -> ModuleType:
    """Importing Numba takes a while, and an import statement at each call would cost time too."""
    from cvxsimplex.solvers.native import lstsq

    return lstsq


def mixture_weights(
    likelihoods: Data,
    sample_weight: Data | None = None,
    *,
    log: bool = False,
    tol: float = 1e-7,
    verbose: bool = False,
) -> Array:
    """Return argmax Σᵢ sᵢ log(Σⱼ Lᵢⱼ wⱼ) over w ≥ 0 with Σw = 1, with exact zeros.

    It stops when maxⱼ Σᵢ sᵢ Lᵢⱼ / (Lw)ᵢ − 1 ≤ tol, for sᵢ scaled to sum to one. That gap bounds
    how far the mean log-likelihood is from its maximum.

    Args:
        likelihoods: L, of shape (n, p), dense or sparse. The scale of a row does not matter.
        sample_weight: The nonnegative row weights s; equal by default.
        log: Whether `likelihoods` holds logarithms, in which −∞ stands for zero.
        verbose: Whether to print the gap each second.
    """
    from cvxsimplex.solvers.convex.mixture import likeliest_weights  # Numba takes a while

    if log and sp.issparse(likelihoods):
        raise ValueError("Log-likelihoods must be dense: an entry left out could mean 0 or −∞.")
    L = as_array("likelihoods", likelihoods, (2,), sparse=True, finite=False)
    given_weights = 1.0 if sample_weight is None else sample_weight
    row_weights = as_row_weights(likelihoods, given_weights, L.shape[0])
    if log:
        L = from_logs(dense(L))
    return likeliest_weights(L, row_weights, as_number("tol", tol), verbose=verbose)


def mixed_norm_bounds(B: Data, gamma: float) -> tuple[float, float]:
    """Return proved bounds (lower, upper) on the mixed atomic norm of a real or complex matrix.

    The lower is ‖B‖∗ + γ (Σ row norms + Σ column norms) + γ² ‖B‖₁, and the upper is the cost of a
    decomposition. They meet on rank-one matrices, on direct sums of those, and at γ = 0.
    """
    from cvxsimplex.solvers.factored.decomposition import decompose

    matrix = as_array("B", B, (2,), complex_ok=True)
    gamma = as_number("gamma", gamma, zero_ok=True)
    scale = float(np.abs(matrix).max()) or 1.0
    upper = mixed_norm.cost(decompose(matrix / scale, gamma), gamma)
    lower = min(mixed_norm.lower_bound(matrix / scale, gamma), upper)
    return scale * lower, scale * upper


def project_simplex(
    v: Data, total: float = 1.0, max_nonzeros: int | None = None, axis: int = -1
) -> Array:
    """Return argmin ‖x − v‖₂ over x ≥ 0 with Σx = total, for each slice of `v` along `axis`.

    With `max_nonzeros`, x also has at most that many nonzeros. That projection is exact too:
    it keeps the largest entries (the first, among equals) and projects them.
    """
    array = as_array("v", v)
    if axis not in range(-array.ndim, array.ndim):
        raise InputError(f"axis must be an axis of v, whose shape is {array.shape}, not {axis!r}.")
    max_size = None if max_nonzeros is None else as_count("max_nonzeros", max_nonzeros)
    projected = onto_simplex(np.moveaxis(array, axis, -1), as_number("total", total), max_size)
    return np.moveaxis(projected, -1, axis)


def project_spectraplex(B: Data, trace: float = 1.0, max_rank: int | None = None) -> Array:
    """Return argmin ‖Z − B‖_F over Z ⪰ 0 with tr Z = trace and, if given, rank Z ≤ max_rank.

    `B` is real symmetric or complex Hermitian. Its eigenvalues are projected on the simplex.
    """
    matrix = as_hermitian("B", B)
    max_size = None if max_rank is None else as_count("max_rank", max_rank)
    return SpectraplexDomain(len(matrix), as_number("trace", trace)).project(matrix, max_size)
