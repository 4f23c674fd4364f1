"""Any feasible support, or proof that there is none, by a mixed-integer linear programme.

Find z in the polyhedron, and u in {0, 1}ⁿ within the counts' limits, such that each entry's size
is at most zero where u = 0, and at least its minimum where u = 1:

    depth + (least − depth) · u  ≤  size(z)  ≤  most · u,   for sizes in [depth, most]
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Coefficients, Mask, SparseMatrix, entries_at
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.status import Status
from cvxsimplex.solvers import highs


@dataclass(frozen=True, eq=False)
class Polyhedron:
    """The feasible z of a `programme`. The coordinates are x = units · (map z + base)."""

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
    polyhedron: Polyhedron, counts: Counts, size_range: tuple[Array, Array], options: Options
) -> Mask:
    """The sizes have a finite range. All False if time runs out.

    Raises:
        NoSolution: If no support is feasible.
    """
    programme = _with_indicators(polyhedron, counts, *size_range)
    solver = highs.run(programme, highs.feasibility_settings(options), options)
    if highs.is_infeasible(solver):
        size = f"at most {counts.limits[0]:g}" if counts.limits.size == 1 else "such"
        message = f"No point with {size} nonzeros meets the other constraints."
        raise NoSolution(Status.INFEASIBLE, message, is_proved=True)
    found = solver.getSolution()
    if not found.value_valid:
        return np.zeros(counts.n_entries, dtype=bool)
    return np.rint(found.col_value[-counts.n_entries :]) == 1


def _with_indicators(
    polyhedron: Polyhedron, counts: Counts, depth: Array, most: Array
) -> highs.Programme:
    given = polyhedron.programme
    n = counts.n_entries
    units = entries_at(polyhedron.units, counts.places)
    sizes = sp.diags_array(counts.sides) @ polyhedron.map[counts.places]
    at_zero = counts.sides * (entries_at(polyhedron.base, counts.places) - counts.centres / units)
    at_most = sp.hstack([sizes, sp.diags_array(-most / units)])
    at_least = sp.hstack([-sizes, sp.diags_array((counts.least - depth) / units)])
    scales = np.abs(counts.limits) + (counts.limits == 0)
    of_counts = sp.csr_array(counts.rows / scales[:, None])
    stated_and_counts = sp.block_diag([sp.csr_array(given.rows), of_counts])
    rows = sp.csc_array(sp.vstack([stated_and_counts, at_most, at_least]))
    return highs.Programme(
        cost=np.zeros(rows.shape[1]),
        rows=rows,
        row_lower=np.append(given.row_lower, np.full(2 * n + scales.size, -np.inf)),
        row_upper=np.concatenate(
            [given.row_upper, counts.limits / scales, -at_zero, at_zero - depth / units]
        ),
        lower=np.append(given.lower, np.zeros(n)),
        upper=np.append(given.upper, np.ones(n)),
        is_integer=np.append(given.is_integer, np.ones(n, dtype=bool)),
    )
