"""Exact minimisation of a quadratic loss on the simplex, over a growing set of columns.

Solutions are sparse, so most of the Hessian H is never needed. Each round

1. minimises over a working set of the standard form's variables, with the compiled kernel;
2. forms the gradient g = H z + linear of all variables, with one product;
3. adds those of most merit by the reduced gradient g − Aᵀλ, where A holds the equality rows, and λ
   makes it zero on the basis.

When no reduced gradient is negative, the point is the minimum over all the variables.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.core.solution import Multipliers
from cvxsimplex.solvers.qp import hessian, lstsq_kernel
from cvxsimplex.solvers.qp.face import minimize_on_face
from cvxsimplex.solvers.qp.phase_one import feasible_start
from cvxsimplex.solvers.qp.pricing import LEAST_BATCH, choose_entering
from cvxsimplex.solvers.qp.standard_form import StandardForm
from cvxsimplex.solvers.qp.working_set import WorkingSet

MAX_SUPPORT = 5000  # the Gram matrix and the factor grow with its square

_MAX_RESIDUAL = 1e-10  # of an equality row of the standard form, at a solution

# The working set is made anew when it has more than so many for each nonzero, and so many more.
_VARIABLES_PER_NONZERO = 3
_SPARE_VARIABLES = 600

_COLUMNS_PER_PRODUCT = 16  # a product with the Hessian costs about so many columns of a Gram matrix
_FEW_PRODUCTS = 16  # up to here, they are never replaced by a Gram matrix


class ActiveSet:
    """Minimises `loss` plus any linear term, each time from the last solution.

    Attributes:
        loss: The problem's, without its linear term and constant, as `hessian.prepare` gives it.
        diagonal: Of its Hessian.
        is_centred: Whether an offset was taken out of its data. It then equals the problem's loss
            only on the simplex's plane.
    """

    _working_set: WorkingSet
    _linear_in_z: Array  # of the last solve

    def __init__(
        self, problem: Problem, near: Array | None = None, max_support: int | None = None
    ) -> None:
        """Of the problem's penalties, only a trading cost counts."""
        self._max_support = max_support or MAX_SUPPORT
        assert isinstance(problem.loss, Quadratic)
        self.form = form = StandardForm(problem)
        self._total = problem.domain.total
        self._near = near
        self._is_plain = not problem.constraints and problem.trading is None
        self._fixed_variables = np.flatnonzero(form.upper == form.lower)
        self._has_working_set = False
        self._n_products = 0

        centred = hessian.centred(problem.loss, self._total)
        self.is_centred = centred.terms != problem.loss.terms
        compressed = hessian.compress(centred, hessian.FEW_COLUMNS)
        self.loss = Quadratic(compressed.terms, compressed.ridge)
        self.diagonal = hessian.diagonal(self.loss, form.dim)
        self._gradient_at_base = _gradient_at(self.loss, form.base)
        segment_norms = np.sqrt(np.abs(self.diagonal[form.owner])) * form.unit
        self._norms = np.concatenate([np.zeros(form.n_slacks), segment_norms])

    @cached_property
    def value_at_zero(self) -> float:
        return self.loss.value(np.zeros(self.form.dim))

    def vertex_values(self, linear: Coefficients) -> Array:
        """The loss at each vertex of the simplex, less its value at zero."""
        total = self._total
        return total * (self._gradient_at_base + linear + total / 2 * self.diagonal)

    def minimize(self, linear: Coefficients, options: Options) -> tuple[Array, bool]:
        """Return the minimiser and True or, when time is up, a feasible point and False."""
        if not self._has_working_set:
            self._start(linear, options)
        self._linear_in_z = self.form.gradient_in_z(self._gradient_at_base + linear)
        while True:
            if self._working_set.descend(self._norms, self._linear_in_z):
                entering = self._entering_variables()
                if not entering.size:
                    self._require_rows_to_hold()
                    return self._working_set.point(), True
                if not options.expired:
                    self._admit(entering)
            if options.expired:
                return self._working_set.point(), False

    def move_limits(self, problem: Problem, options: Options) -> None:
        """Go on with a problem that differs only in its rows' limits, as along a frontier."""
        self.form = StandardForm(problem)
        if not self._has_working_set:
            return
        self._near = self._working_set.point()
        self._has_working_set = False  # in case the limits are out of reach
        z, basis = feasible_start(self.form, self.diagonal, self._near, options)
        self._working_set.move_to(self.form, z, basis)
        self._has_working_set = True

    @property
    def magnitude(self) -> float:
        """The size of the terms that the loss sums at the solution, which sets its rounding."""
        variables = self._working_set.variables
        z = np.abs(self._working_set.z)
        return float((self._norms[variables] @ z) ** 2 + np.abs(self._linear_in_z[variables]) @ z)

    def state(self) -> tuple[Array, Indices]:
        """The solution and the basis, in the numbering of the standard form."""
        working_set = self._working_set
        z = np.zeros(self.form.n_variables)
        z[working_set.variables] = working_set.z
        return z, working_set.variables[working_set.basis]

    def multiplier_rule(self) -> Callable[[Array], tuple[Multipliers, float]]:
        """From the gradient at the present solution to its multipliers and their duality gap."""
        return partial(self.form.multipliers, *self.state())

    def descend_face(
        self, linear: Coefficients, concavity: Coefficients, options: Options, leave_saddles: bool
    ) -> Array | None:
        """Minimise loss − Σ concavity · x² over the entries that the last solution uses.

        Where that is not convex, return None, or with `leave_saddles` a local minimum.
        """
        gradient = self._gradient_at_base + linear
        return minimize_on_face(
            self.form, self._working_set, self._norms, gradient, concavity, options, leave_saddles
        )

    def _start(self, linear: Coefficients, options: Options) -> None:
        """Begin with a feasible point, and the entries with the best vertices."""
        values = self.vertex_values(linear)
        near = self._compiled_guess(linear) if self._near is None else self._near
        z, basis = feasible_start(self.form, values, near, options)
        best_entries = np.argpartition(values, min(values.size, LEAST_BATCH) - 1)[:LEAST_BATCH]
        self._renew_working_set(z, basis, best_entries + self.form.n_slacks)

    def _compiled_guess(self, linear: Coefficients) -> Array | None:
        """For small least squares, the compiled loop finds the support sooner than these rounds."""
        if len(self.loss.terms) != 1 or not self._is_plain:
            return None
        weight, term = self.loss.terms[0]
        if isinstance(term, Form) or np.any(self.loss.ridge):
            return None
        total = self._total
        scaled_linear = np.zeros(self.form.dim) + linear / (2 * weight * total)
        shares = lstsq_kernel.try_small(term.design.matrix, term.target / total, scaled_linear)
        return None if shares is None else total * shares

    def _renew_working_set(self, z: Array, basis: Indices, extra: Indices) -> None:
        self._working_set = WorkingSet(self.form, self.loss, z, basis, extra, self._max_support)
        self._has_working_set = True

    def _admit(self, entering: Indices) -> None:
        n_nonzeros = np.count_nonzero(self._working_set.z)
        max_size = _SPARE_VARIABLES + _VARIABLES_PER_NONZERO * n_nonzeros
        if self._working_set.variables.size <= max_size:
            self._working_set.extend(entering)
            return
        z, basis = self.state()
        del self._working_set  # so that its matrices and the new ones are never held together
        self._has_working_set = False
        self._renew_working_set(z, basis, entering)

    def _entering_variables(self) -> Indices:
        """The best few outside the working set whose reduced gradient is negative."""
        form = self.form
        working_set = self._working_set
        variables = working_set.variables
        if variables.size == form.n_variables:
            return variables[:0]
        product = self._hessian_product()
        basic = variables[working_set.basis]
        reduced = self._linear_in_z + product
        if form.n_slacks:
            reduced -= form.row_multipliers(basic, reduced) @ form.rows
        else:
            reduced -= reduced[basic[0]]
        reduced[self._fixed_variables] = 0.0
        return choose_entering(
            reduced, product, self._linear_in_z, self._norms, variables, working_set.z, basic
        )

    def _hessian_product(self) -> Array:
        """Once these products have cost as much as a tall design's Gram matrix, that is formed."""
        self._n_products += 1
        break_even = self.form.dim // _COLUMNS_PER_PRODUCT
        if self._n_products == break_even and break_even > _FEW_PRODUCTS:
            self.loss = hessian.compress(self.loss, MAX_SUPPORT)
            self._working_set.switch_to(self.loss)
        return self._working_set.hessian_product()

    def _require_rows_to_hold(self) -> None:
        if not self.form.n_slacks:
            return
        residuals = self._working_set.rows @ self._working_set.z - self.form.rhs
        if not np.abs(residuals).max() < _MAX_RESIDUAL:
            raise Declined("the linear constraints are too nearly dependent for the kernel")


def _gradient_at(loss: Quadratic, x: Array) -> Array:
    """For a loss without a linear term. At zero, the terms have their gradients cached."""
    if x.any():
        return loss.gradient(x)
    gradient = np.zeros(x.size)
    for weight, term in loss.terms:
        gradient += weight * term.gradient_at_zero
    return gradient
