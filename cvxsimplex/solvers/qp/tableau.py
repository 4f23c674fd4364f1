"""The equality rows A x = b, solved for one basic variable each by Gauss–Jordan elimination.

With B the basic columns of A, the tableau is [T | t] = B⁻¹ [A | b]. When a nonbasic variable j
rises by one, the rows hold if the basic variable of each row i falls by T[i, j]. So the vectors

    zⱼ = eⱼ − Σᵢ T[i, j] e_basis[i]

are a basis of the null space of A, and it is never stored in any other form.
"""

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel
from cvxsimplex.solvers.qp.workspace import add_multiple

_LEAST_ROOM = 0.01  # is added to each candidate's room, so that one on a bound can become basic


@inner_kernel
def pivot(tableau: Array, row: int, column: int, width: int) -> None:
    """Make `column` the unit vector of `row`, by row operations on the first `width` columns."""
    scale = 1 / tableau[row, column]
    for j in range(width):
        tableau[row, j] *= scale
    for other in range(tableau.shape[0]):
        if other != row and tableau[other, column] != 0:
            add_multiple(tableau[other, :width], -tableau[other, column], tableau[row])


@inner_kernel
def eliminate(rows: Array, rhs: Array, basis: Indices, tableau: Array, n_variables: int) -> None:
    """Fill the tableau for a basis, with partial pivoting."""
    for i in range(basis.size):
        for j in range(n_variables):
            tableau[i, j] = rows[i, j]
        tableau[i, n_variables] = rhs[i]
    for i in range(basis.size):
        pivot_row = i
        for other in range(i + 1, basis.size):
            if abs(tableau[other, basis[i]]) > abs(tableau[pivot_row, basis[i]]):
                pivot_row = other
        if pivot_row != i:
            for j in range(n_variables + 1):
                entry = tableau[i, j]
                tableau[i, j] = tableau[pivot_row, j]
                tableau[pivot_row, j] = entry
        pivot(tableau, i, basis[i], n_variables + 1)


@inlined_kernel
def solve_for_basic(tableau: Array, basis: Indices, lower: Array, upper: Array, x: Array) -> None:
    """Move the basic variables so that the rows hold, as far as their bounds allow."""
    for i in range(basis.size):
        residual = tableau[i, x.size]
        for j in range(x.size):
            residual -= tableau[i, j] * x[j]
        basic = basis[i]
        x[basic] = min(max(x[basic] + residual, lower[basic]), upper[basic])


@inlined_kernel
def exchange_basic(
    tableau: Array, basis: Indices, row: int, candidates: Indices,
    lower: Array, upper: Array, x: Array,
) -> None:  # fmt: skip
    """Make one of `candidates` basic in `row`: one with a large pivot, and far from its bounds."""
    entering = 0
    best_score = -1.0
    for a in range(candidates.size):
        j = candidates[a]
        room = min(x[j] - lower[j], upper[j] - x[j], 1.0)
        score = abs(tableau[row, j]) * (_LEAST_ROOM + room)
        if score > best_score:
            entering = j
            best_score = score
    pivot(tableau, row, entering, x.size + 1)
    basis[row] = entering
