"""A quadratic `Problem` with `Counts`, as the nonnegative columns that the kernel takes.

They are those of a `Layout`, and a slack for each inequality. The rows R s = b are not kept apart:
the objective has ν · (Rs − b) + ρ ‖Rs − b‖², which is zero on them, and so keeps every bound true.
"""

from typing import cast

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.counts import Box, Counts
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.solvers.perspective.kernel import Columns
from cvxsimplex.solvers.perspective.layout import Layout

_STIFFNESS = 1e6  # ρ; the bound loses about (the error in ν)² / 4ρ
_ROUNDING = 1e-15  # of the terms that a bound sums
_LEAST_SCALE = 1e-4  # of the loss's curvature, for the objective's unit at an exact fit


class PerspectiveForm:
    """The columns are in `units`, and the objective is constant + scale · (that of the kernel).

    Attributes:
        quadratic: Q in the scaled coordinates, whose diagonal is yet to be split off.
        ridge: The part of that diagonal which the loss has as a term of its own.
    """

    def __init__(
        self, problem: Problem, hessian: Array, counts: Counts, box: Box, near: Array
    ) -> None:
        """The loss's `hessian` is scaled in place. `near` is a good point, which sets the units."""
        self._problem = problem
        self._counts = counts
        self._box = box
        dim = problem.domain.dim
        trading = problem.trading
        holdings = np.full(dim, np.nan)
        if trading is not None:
            self._holdings = trading.holdings
            is_traded = (trading.rates > 0) | trading.rows.any(axis=0)
            holdings[is_traded] = trading.holdings[is_traded]
        self.layout = layout = Layout.of(counts, holdings, box)
        loss = cast(Quadratic, problem.loss)
        self.concavity = np.broadcast_to(cast(Array, problem.concavity), dim)
        self.quadratic = hessian
        self._choose_units(loss, near)
        self.quadratic *= self.coordinate_units / (2 * self.scale)
        self.quadratic *= self.coordinate_units[:, None]
        self.ridge = loss.ridge * self.coordinate_units**2 / self.scale
        self.units = self.coordinate_units[layout.places]

        value, gradient = loss.value_and_gradient(layout.origin)
        self.constant = value - self.concavity @ layout.origin**2
        linear = layout.of_linear(gradient - 2 * self.concavity * layout.origin)
        if trading is not None:
            rates, at_origin = layout.of_kinks(trading.rates, trading.holdings, box)
            linear += rates
            self.constant += at_origin
        self._read_rows()
        self._linear = np.append(linear * self.units / self.scale, np.zeros(self._n_slacks))
        self._rounding = _ROUNDING * (abs(value) + abs(self.constant))

    @property
    def n_columns(self) -> int:
        return self._linear.size

    @property
    def stiff_quadratic(self) -> Array:
        """Q with the equalities' penalty, which is definite where Q is so on their plane."""
        return self.quadratic + _STIFFNESS * self._equalities.T @ self._equalities

    def columns(self, split: Array) -> Columns:
        """With the diagonal `split` of Q, and the concave squares, taken out of P."""
        layout = self.layout
        counts = self._counts
        n = layout.places.size
        signs = layout.sides * layout.is_first
        P = _STIFFNESS * self._rows.T @ self._rows
        if np.array_equal(layout.places, np.arange(split.size)) and (signs == 1).all():
            P[:n, :n] += self.quadratic
            P[np.arange(n), np.arange(n)] -= split
        else:
            rest = self.quadratic - np.diag(split)
            P[:n, :n] += rest[layout.places][:, layout.places] * signs * signs[:, None]
        d = split - self.concavity * self.coordinate_units**2 / self.scale
        row_scales = counts.rows.max(axis=1, initial=0.0)
        row_scales[row_scales == 0] = 1.0
        return Columns(
            P,
            self._linear + (self._shift - 2 * _STIFFNESS * self._rhs) @ self._rows,
            np.append(d[layout.places] * layout.is_first, np.zeros(self._n_slacks)),
            counts.least / self.units[: counts.n_entries],
            counts.fees / self.scale,
            np.ascontiguousarray(counts.rows / row_scales[:, None]),
            counts.capacities / row_scales,
        )

    def shift_multipliers(self, columns: Columns, s: Array) -> None:
        """Move ν, in place, to what the penalty's gradient is at a solution."""
        change = 2 * _STIFFNESS * (self._rows @ s - self._rhs)
        self._shift += change
        columns.q[:] += change @ self._rows

    @property
    def offset(self) -> float:
        """The objective at a kernel's value of zero, less what rounding may have added."""
        of_penalty = _STIFFNESS * self._rhs @ self._rhs
        rounding = _ROUNDING * of_penalty * self.scale
        of_rows = self.scale * (of_penalty - self._shift @ self._rhs)
        return float(self.constant + of_rows - self._rounding - rounding)

    def ranges(self, box: Box) -> Box:
        """Those of the columns, for a box of x."""
        ends = [self.layout.lengths(end) / self.units for end in box]
        lower = np.append(np.minimum(*ends), np.zeros(self._n_slacks))
        return Box(lower, np.append(np.maximum(*ends), np.full(self._n_slacks, np.inf)))

    def narrowed(self, box: Box, ranges: Box) -> Box:
        """The part of a box in which the columns are within these ranges."""
        layout = self.layout
        lower = box.lower.copy()
        upper = box.upper.copy()
        least, most = (end[: self.units.size] * self.units for end in ranges)
        near = layout.anchors + layout.sides * np.where(least > 0, least, -np.inf)
        far = layout.anchors + layout.sides * most
        np.maximum.at(lower, layout.places, np.minimum(near, far))
        np.minimum.at(upper, layout.places, np.maximum(near, far))
        return Box(lower, upper)

    def in_columns(self, x: Array) -> Array:
        s = np.append(self.layout.lengths(x) / self.units, np.zeros(self._n_slacks))
        s[self.units.size :] = np.maximum(self._rhs - self._rows @ s, 0.0)[self._has_slack]
        return s

    def point(self, s: Array) -> Array:
        layout = self.layout
        moves = s[: self.units.size] * self.units * layout.sides * layout.is_first
        return layout.origin + np.bincount(layout.places, moves, layout.origin.size)

    def _choose_units(self, loss: Quadratic, near: Array) -> None:
        """Bounded coordinates share one. Any other has that at which its curvature is typical."""
        moves = np.abs(near - self.layout.origin)
        curvatures = self.quadratic.diagonal() / 2
        typical = np.median(curvatures[curvatures > 0]) if curvatures.any() else 0.0
        is_unbounded = ~np.isfinite(self._box).all(axis=0) & (curvatures > 0)
        ratios = np.ones(moves.size)
        ratios[is_unbounded] = np.sqrt(typical / curvatures[is_unbounded])
        widths = (self._box.upper - self._box.lower)[~is_unbounded]
        size = (moves / ratios).sum() or widths[widths < np.inf].max(initial=0.0) or 1.0
        self.coordinate_units = size * ratios
        of_terms = np.abs(loss.gradient(near)) @ moves + self.concavity @ near**2
        of_terms += self._counts.cost(near)
        self.scale = float(max(of_terms, _LEAST_SCALE * typical * size**2) or 1.0)

    def _read_rows(self) -> None:
        """The problem's own, with the simplex's sum, and then the layout's links."""
        problem = self._problem
        layout = self.layout
        constraints = problem.linear_constraints
        if isinstance(problem.domain, SimplexDomain):
            total = np.array([problem.domain.total])
            constraints = constraints.with_rows(np.ones((1, layout.origin.size)), total, total)
        rows = layout.of_linear(constraints.rows)
        rhs = constraints.row_upper - constraints.rows @ layout.origin
        if (trades := constraints.trades) is not None:
            of_kinks, at_origin = layout.of_kinks(trades.rows, self._holdings, self._box)
            rows += of_kinks
            rhs -= at_origin
        links, of_links = layout.links()
        rows = np.vstack([rows, links]) * self.units
        sizes = np.abs(rows).max(axis=1, initial=0.0)
        sizes[sizes == 0] = 1.0
        self._has_slack = np.append(~constraints.is_equality, np.zeros(len(links), dtype=bool))
        self._n_slacks = int(np.count_nonzero(self._has_slack))
        self._rows = np.hstack([rows / sizes[:, None], np.eye(sizes.size)[:, self._has_slack]])
        self._rhs = np.append(rhs, of_links) / sizes
        self._shift = np.zeros(sizes.size)
        (fixed,) = np.nonzero(constraints.is_equality)
        self._equalities = constraints.rows[fixed] * self.coordinate_units / sizes[fixed, None]
