"""Any feasible support, or proof that there is none, by a mixed-integer linear programme.

find z, and u in {0, 1}ⁿ,   with z in the polyhedron,  least · u ≤ x(z) ≤ most · u,  Σu ≤ k
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Coefficients, Mask, SparseMatrix
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.status import Status
from cvxsimplex.solvers import highs


@dataclass(frozen=True, eq=False)
class Polyhedron:
    """The feasible z of a `programme`. The counted entries are x = units · (map z + base)."""

    programme: highs.Programme
    map: SparseMatrix
    base: Coefficients
    units: Coefficients

    def with_floors(self, rows: Array, floor: float) -> "Polyhedron":
        """Its part in which rows @ x ≥ floor."""
        given = self.programme
        scaled = rows * self.units / floor
        at_base = scaled @ np.broadcast_to(self.base, rows.shape[1])
        programme = replace(
            given,
            rows=sp.csc_array(
                sp.vstack([sp.csr_array(given.rows), sp.csr_array(scaled) @ self.map])
            ),
            row_lower=np.append(given.row_lower, 1 - at_base),
            row_upper=np.append(given.row_upper, np.full(len(rows), np.inf)),
        )
        return replace(self, programme=programme)


def feasible_support(
    polyhedron: Polyhedron, least: Array, most: Array, size: int, options: Options
) -> Mask:
    """`least` and `most` are finite, and bound each entry that is used. All False if time runs out.

    Raises:
        NoSolution: If no support of that size is feasible.
    """
    programme = _with_indicators(polyhedron, least, most, size)
    solver = highs.run(programme, highs.feasibility_settings(options), options)
    if highs.is_infeasible(solver):
        message = f"No point with at most {size} nonzeros meets the other constraints."
        raise NoSolution(Status.INFEASIBLE, message, is_proved=True)
    found = solver.getSolution()
    if not found.value_valid:
        return np.zeros(least.size, dtype=bool)
    return np.rint(found.col_value[-least.size :]) == 1


def _with_indicators(
    polyhedron: Polyhedron, least: Array, most: Array, size: int
) -> highs.Programme:
    given = polyhedron.programme
    n = least.size
    base = np.broadcast_to(polyhedron.base, n)
    at_most = sp.hstack([polyhedron.map, sp.diags_array(-most / polyhedron.units)])
    at_least = sp.hstack([-polyhedron.map, sp.diags_array(least / polyhedron.units)])
    stated_and_count = sp.block_diag([sp.csr_array(given.rows), sp.csr_array(np.ones((1, n)))])
    rows = sp.csc_array(sp.vstack([stated_and_count, at_most, at_least]))
    return highs.Programme(
        cost=np.zeros(rows.shape[1]),
        rows=rows,
        row_lower=np.append(given.row_lower, np.full(2 * n + 1, -np.inf)),
        row_upper=np.concatenate([given.row_upper, [size], -base, base]),
        lower=np.append(given.lower, np.zeros(n)),
        upper=np.append(given.upper, np.ones(n)),
        is_integer=np.append(given.is_integer, np.ones(n, dtype=bool)),
    )
