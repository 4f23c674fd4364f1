"""Exact minimisation of a quadratic loss on the simplex, over a growing set of columns."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import cast

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.core.solution import Multipliers
from cvxsimplex.solvers.qp import hessian, lstsq_kernel
from cvxsimplex.solvers.qp import kernel as qp_kernel
from cvxsimplex.solvers.qp import pricing as qp_pricing
from cvxsimplex.solvers.qp.standard_form import StandardForm

MAX_SUPPORT = 5000  # the Gram matrix and the factor grow with its square


class ActiveSet:
    """Minimises `loss`, with any linear term in place of its own, from the last solution.

    The kernel sees only the working set `members`. One product with the Hessian then finds the
    columns outside it that would lower the loss.
    """

    _rows: Array
    _basis: Array
    _scratch: Array
    _size: int

    def __init__(self, problem: Problem, near: Array | None = None) -> None:
        """Of the problem's penalties, only a trading cost counts."""
        loss, domain = cast(Quadratic, problem.loss), problem.domain
        self.form = StandardForm(problem)
        self.members = np.empty(0, dtype=np.intp)
        self._domain, self._near = domain, near
        self._sweeps, self._is_plain = 0, not problem.constraints and problem.trading is None
        self._pinned = np.flatnonzero(self.form.upper == self.form.lower)
        centred = hessian.centred(loss, domain.total)
        self.is_centred = centred.terms != loss.terms
        form, loss = self.form, hessian.compress(centred, hessian.FEW_COLUMNS)
        self.loss = Quadratic(loss.terms, loss.ridge)
        self.diagonal = hessian.diagonal(loss, form.dim)
        if form.base.any():
            self.slope_at_base = self.loss.gradient(form.base)
        else:
            slopes = (weight * term.gradient_at_zero for weight, term in loss.terms)
            self.slope_at_base = sum(slopes, np.zeros(form.dim))
        norms = np.sqrt(np.abs(self.diagonal[form.owner])) * form.unit
        self._norms = np.concatenate([np.zeros(form.n_slacks), norms])

    @cached_property
    def value_at_zero(self) -> float:
        return self.loss.value(np.zeros(self.form.dim))

    def vertex_values(self, linear: Array | float) -> Array:
        """The loss at each vertex of the simplex, less its value at zero."""
        total = self._domain.total
        return total * (self.slope_at_base + linear + total / 2 * self.diagonal)

    def minimize(self, linear: Array | float, options: Options) -> tuple[Array, bool]:
        """Return the minimiser and True or, when time is up, a feasible point and False."""
        form = self.form
        if not self.members.size:
            self._begin(linear, options)
        self._slope = slope = form.slope(self.slope_at_base + linear)
        while True:
            members = self.members
            status, self._size = qp_kernel.minimize(
                self._gram, self._norms[members], slope[members], self._rows, form.rhs,
                form.lower[members], form.upper[members], self._z, self._basis, self._free,
                self._size, self._factor, self._scratch, False,
            )  # fmt: skip
            if status == qp_kernel.SOLVED:
                entering = self._violators(slope)
                if not entering.size:
                    break
                if not options.expired:
                    self._admit(entering)
            if options.expired:
                return form.point(self.members, self._z), False
        if form.n_slacks and not np.abs(self._rows @ self._z - form.rhs).max() < 1e-10:
            raise Declined("the linear constraints are too nearly dependent for the kernel")
        return form.point(self.members, self._z), True

    @property
    def magnitude(self) -> float:
        """The size of the terms that the loss sums at the solution, which sets its rounding."""
        z = np.abs(self._z)
        return float((self._norms[self.members] @ z) ** 2 + np.abs(self._slope[self.members]) @ z)

    def state(self) -> tuple[Array, Array]:
        """The solution and the basis, in the numbering of the standard form."""
        z = np.zeros(self._norms.size)
        z[self.members] = self._z
        return z, self.members[self._basis]

    def multiplier_rule(self) -> Callable[[Array], tuple[Multipliers, float]]:
        """From the gradient at the present solution to its multipliers and their duality gap."""
        return partial(self.form.multipliers, *self.state())

    def descend_face(
        self, linear: Array | float, concavity: Array | float, options: Options, leave_saddles: bool
    ) -> Array | None:
        """Minimise loss − Σ concavity · x² over the entries that the last solution uses.

        Where that is not convex, return None, or with `leave_saddles` a local minimum.
        """
        form, slacks = self.form, self.form.n_slacks
        used = self._z != 0
        used[:slacks] = used[self._basis] = True
        local = np.flatnonzero(used)
        members, z = self.members[local], self._z[local]
        if local.size == slacks + 1:  # only the basis: nothing can move
            return form.point(members, z)
        gram = self._gram[local, : self.members.size].take(local, axis=1)
        owners = form.owner[members[slacks:] - slacks]
        bend = -2 * concavity * form.unit**2
        if form.owner.size == form.dim:  # one segment to an entry
            diagonal = gram.reshape(-1)[slacks * (local.size + 1) :: local.size + 1]
            diagonal += bend[owners] if np.ndim(bend) else bend
        else:
            hessian.add_on_equal(gram[slacks:, slacks:], owners, owners, bend)
        norms = self._norms[members]
        norms = np.sqrt(2 * norms * norms - gram.diagonal())
        slope = form.slope(self.slope_at_base + linear - 2 * concavity * form.base)[members]
        rows, basis = self._rows.take(local, axis=1), np.searchsorted(local, self._basis)
        free, factor, size = np.empty_like(local), np.empty_like(gram), 0
        while True:
            status, size = qp_kernel.minimize(
                gram, norms, slope, rows, form.rhs, form.lower[members], form.upper[members], z,
                basis, free, size, factor, self._scratch, not leave_saddles,
            )  # fmt: skip
            if status != qp_kernel.UNFINISHED or options.expired:
                break
        return None if status == qp_kernel.INDEFINITE else form.point(members, z)

    def _begin(self, linear: Array | float, options: Options) -> None:
        merit = self.vertex_values(linear)
        near = self._near if self._near is not None else self._compiled_guess(linear)
        z, basis = self.form.feasible_vertex(merit, near, options)
        promising = np.argpartition(merit, min(merit.size, qp_pricing.LEAST_BATCH) - 1)
        self._restart(z, basis, promising[: qp_pricing.LEAST_BATCH] + self.form.n_slacks)

    def _compiled_guess(self, linear: Array | float) -> Array | None:
        """For small least squares, the compiled loop finds the support sooner than our rounds."""
        if len(self.loss.terms) != 1 or not self._is_plain:
            return None
        (weight, term), total = self.loss.terms[0], self._domain.total
        if isinstance(term, Form) or np.any(self.loss.ridge):
            return None
        tilt = np.zeros(self.form.dim) + linear / (2 * weight * total)
        found = lstsq_kernel.try_small(term.design.matrix, term.target / total, tilt)
        return None if found is None else total * found

    def _restart(self, z: Array, basis: Array, extra: Array) -> None:
        """Make the working set anew, from the slacks, the variables in use, and `extra`."""
        slacks = self.form.n_slacks
        used = z != 0
        used[:slacks] = used[basis] = used[extra] = True
        chosen = np.flatnonzero(used)
        self._hessian = hessian.Hessian(self.loss)
        self._gram = self._factor = np.zeros((slacks, slacks))
        self.members, self._z, self._free, self._size = chosen[:slacks], z[:slacks], chosen[:0], 0
        self._extend(chosen[slacks:])
        self._z[:] = z[chosen]
        self._basis = np.searchsorted(chosen, basis)

    def _admit(self, entering: Array) -> None:
        if self.members.size > 600 + 3 * np.count_nonzero(self._z):
            self._restart(*self.state(), entering)
        else:
            self._extend(entering)

    def _extend(self, new: Array) -> None:
        form, slacks = self.form, self.form.n_slacks
        if max(np.count_nonzero(self._z), new.size) > MAX_SUPPORT:
            raise Declined(f"the solution has more than {MAX_SUPPORT} nonzeros")
        old, k = self.members.size, self.members.size + new.size
        if k > len(self._gram):
            room = min(3 * k if k < 1000 else k + k // 4, self._norms.size)
            gram, factor, size = self._gram, self._factor, self._size
            self._gram, self._factor = np.empty((room, room)), np.empty((room, room))
            self._gram[:old, :old] = gram[:old, :old]
            self._factor[:size, :size] = factor[:size, :size]
            self._free = np.concatenate([self._free[:size], np.empty(room - size, dtype=np.intp)])
            self._scratch = np.empty((qp_kernel.SPARE_ROWS + slacks + 1, room + 1))
        self._gram[old:k, :slacks] = 0.0
        self._gram[old:k, slacks:k] = self._hessian.extend(form.owner[new - slacks]) * form.unit**2
        self._gram[:old, old:k] = self._gram[old:k, :old].T
        self.members = np.concatenate([self.members, new])
        self._z = np.concatenate([self._z, np.zeros(new.size)])
        self._rows = form.rows.take(self.members, axis=1)

    def _violators(self, slope: Array) -> Array:
        """The best few columns outside the working set whose reduced gradient is negative."""
        form, slacks, members = self.form, self.form.n_slacks, self.members
        if members.size == slope.size:
            return members[:0]
        self._sweeps += 1
        if self._sweeps == form.dim // 16 > 16:  # by now the sweeps have cost a Gram matrix
            self.loss = hessian.compress(self.loss, MAX_SUPPORT)
            columns, self._hessian = self._hessian.columns, hessian.Hessian(self.loss)
            self._hessian.extend(columns)
        product = self._hessian.times(self._z[slacks:] * form.unit**2, form.dim)
        if slope.size > form.dim:
            product = np.concatenate([np.zeros(slacks), product[form.owner]])
        reduced, basic = slope + product, members[self._basis]
        if slacks:
            reduced -= np.linalg.solve(form.rows[:, basic].T, reduced[basic]) @ form.rows
        else:
            reduced -= reduced[basic[0]]
        reduced[self._pinned] = 0.0
        return qp_pricing.choose_entering(
            reduced, product, slope, self._norms, members, self._z, basic
        )
