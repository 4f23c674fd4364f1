"""Proof that the constraints of a `SaddleProgramme` contradict each other.

Pivots minimise the sum of the violations. If that is positive, their y is a Farkas certificate:
y · (A z + b) is positive on the whole box, where any feasible z would make it at most zero.
"""

from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.saddle.pivoting import MAX_BASIS, Pivoting
from cvxsimplex.solvers.saddle.programme import SaddleProgramme

_CLEARLY_VIOLATED = 1e-7  # for multipliers of at most one
_CANCELLED = 1e-12


def contradiction(
    programme: SaddleProgramme, is_constraint: Mask, options: Options
) -> tuple[Array, Array] | None:
    """A v that has the certificate as its y, and its F without the objective; None if none."""
    n = programme.n_columns
    is_kept = np.append(np.ones(n, dtype=bool), is_constraint)
    rows = programme.restrict(is_kept, np.zeros(is_kept.size))
    violations = replace(
        rows,
        H=None,
        constant=np.append(np.zeros(n), rows.constant[n:]),
        diagonal=np.zeros(rows.diagonal.size),
        lower=np.append(rows.lower[:n], rows.lower[n:].clip(min=-1.0)),
        upper=np.append(rows.upper[:n], rows.upper[n:].clip(max=1.0)),
    )
    found = Pivoting(violations, np.zeros(n)).solve(violations, MAX_BASIS, options)
    if found is None:
        return None
    F = violations.residual(found)
    (used,) = np.nonzero(np.abs(F[:n]) > _CANCELLED)
    corner = np.where(F[used] > 0, rows.lower[used], rows.upper[used])
    if not F[used] @ corner - found[n:] @ rows.constant[n:] > _CLEARLY_VIOLATED:
        return None
    v, whole_F = np.zeros((2, is_kept.size))
    v[is_kept] = found
    whole_F[is_kept] = F
    return v, whole_F
