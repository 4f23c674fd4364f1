"""From a guess at which bounds hold to the exact solution of a `SaddleProgramme`.

On a face of the box, the conditions F = 0 for the free variables are linear. They are solved by
iterative refinement on the `NormalEquations`, with a small proximal term. So where the face holds
many solutions, the result is one near the guess.

Then free variables that have left the box are fixed, and fixed ones whose F has the wrong sign are
freed, as in a primal-dual active-set method. That converges only from a good guess.
"""

import math

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.solvers.saddle.normal_equations import NormalEquations
from cvxsimplex.solvers.saddle.programme import DIVERGED, SaddleProgramme

_PROXIMAL = 1e-8
_MAX_REFINEMENTS = 8
_PROGRESS = 0.5  # the ratio of successive residuals above which refinement has stalled
_EXACT = 1e-15  # a residual that ends it
# These are relative to the largest entry of v, or to one.
_SOLVED = 1e-12
_WRONG_SIGN = 1e-11
_ON_BOUND = 1e-13


def solve_exactly(programme: SaddleProgramme, guess: Array, max_rounds: int) -> Array | None:
    """The entries of `guess` that equal a bound start out fixed. None if the rounds run out."""
    v = guess.copy()
    is_free = (v > programme.lower) & (v < programme.upper)
    for _ in range(max_rounds):
        v[is_free] = _solve_on_face(programme.restrict(is_free, v), v[is_free])
        F = programme.residual(v)
        scale = max(np.abs(v).max(), 1.0)
        is_under = is_free & (v < programme.lower + _ON_BOUND)
        is_over = is_free & (v > programme.upper - _ON_BOUND)
        can_move = np.where(F < 0, v < programme.upper, v > programme.lower)
        is_freed = ~is_free & can_move & (np.abs(F) > _WRONG_SIGN * scale)
        if not (is_under.any() or is_over.any() or is_freed.any()):
            is_solved = np.abs(F[is_free]).max(initial=0.0) <= _SOLVED * scale
            if is_solved or not scale < DIVERGED:
                return v if scale < DIVERGED else None
            v[is_free] = _to_first_bound(programme.restrict(is_free, v), v[is_free])
            is_free &= (v > programme.lower) & (v < programme.upper)
        v[is_under] = programme.lower[is_under]
        v[is_over] = programme.upper[is_over]
        is_free ^= is_under | is_over | is_freed
    return None


def _to_first_bound(face: SaddleProgramme, v: Array) -> Array:
    """A face without a solution has a flat direction with a slope, which a step mostly follows."""
    step = -NormalEquations(face, np.full(v.size, _PROXIMAL)).solve(face.residual(v))
    bounds = np.where(step > 0, face.upper, face.lower)
    lengths = np.divide(bounds - v, step, out=np.full(v.size, np.inf), where=step != 0)
    if lengths[first := lengths.argmin()] == np.inf:
        return v
    v = v + lengths[first] * step
    v[first] = bounds[first]
    return v


def _solve_on_face(face: SaddleProgramme, v: Array) -> Array:
    if not v.size:
        return v
    equations = NormalEquations(face, np.full(v.size, _PROXIMAL))
    last_size = math.inf
    for _ in range(_MAX_REFINEMENTS):
        F = face.residual(v)
        size = np.abs(F).max()
        if size <= _EXACT or size > _PROGRESS * last_size:
            break
        v = v - equations.solve(F)
        last_size = size
    return v
