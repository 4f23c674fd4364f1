"""The Dantzig set, and the gradient of a quadratic expression that it rests on."""

from typing import cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.core.errors import Declined, InputError
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.operators import coordinates
from cvxsimplex.core.quadratic import Form, LeastSquares, Quadratic
from cvxsimplex.expressions.attributes import is_hermitian
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.data import check_data
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.language.arguments import Setting, as_setting, untransposed
from cvxsimplex.language.measurements import LinearImage
from cvxsimplex.language.sets import (
    N_DOMAIN_CONDITIONS,
    Condition,
    ConvexSet,
    Simplex,
    Spectraplex,
    plain_constraints,
    simplex_conditions,
    spectraplex_conditions,
)

# The places of the two limits on the gradient, among the set's conditions.
_UPPER_LIMIT = N_DOMAIN_CONDITIONS
_LOWER_LIMIT = N_DOMAIN_CONDITIONS + 1

_BYTES_PER_ENTRY = 100.0  # of a dense Hessian, through the copies that CVXPY makes of it


class DantzigSet(ConvexSet):
    """The constraint that x is in the simplex and ‖∇loss(x)‖∞ ≤ lam.

    `loss` is a convex quadratic expression in the variable `x` alone. For a symmetric or
    Hermitian `x` the set is in the spectraplex, and the norm is the spectral one. `lam` is a
    nonnegative number or a Parameter. At 0 the set holds the points that minimise the loss
    without constraints; an empty set is reported with the least `lam` that is feasible.
    """

    def __init__(self, x: cp.Variable, loss: cp.Expression, lam: Setting) -> None:
        if isinstance(x, cp.Expression):
            bare = untransposed(x)
            x = bare.expr
            self._is_flipped = bare.is_flipped
        _require_variable(x)
        _require_loss_of(x, loss)
        self.loss = loss
        self.total = cp.Constant(1.0)
        self.lam = as_setting("lam", lam, zero_ok=True)
        self.gradient = _gradient_expression(x, loss)
        if is_hermitian(x):
            self._cone = "PSD"
            domain = spectraplex_conditions(x, 1.0)
        else:
            self._cone = "nonneg"
            domain = simplex_conditions(x, 1.0, None)
        super().__init__(x, domain + self._ball(self.lam))

    def _ball(self, radius: cp.Expression) -> list[Condition]:
        if self._cone == "PSD":
            radius = radius * sp.eye_array(self.gradient.shape[0], format="csc")
        return [(self._cone, radius - self.gradient), (self._cone, radius + self.gradient)]

    def limits(self, radius: cp.Expression) -> list[cp.Constraint]:
        """The two limits on the gradient, for another radius."""
        return plain_constraints(self._ball(radius))

    def without_limits(self) -> list[cp.Constraint]:
        """The simplex or the spectraplex alone."""
        return plain_constraints(self.conditions[:N_DOMAIN_CONDITIONS])

    nonneg_dual = Simplex.nonneg_dual
    sum_dual = Simplex.sum_dual
    psd_dual = Spectraplex.psd_dual
    trace_dual = Spectraplex.trace_dual

    @property
    def gradient_dual(self) -> Array | None:
        """The multiplier of ∇loss ≤ lam, less that of ∇loss ≥ −lam."""
        upper = self._multiplier(_UPPER_LIMIT)
        lower = self._multiplier(_LOWER_LIMIT)
        if upper is None or lower is None:
            return None
        return upper - lower


def _require_variable(x: object) -> None:
    is_allowed = isinstance(x, cp.Variable) and (is_hermitian(x) or not x.is_complex())
    if not is_allowed:
        raise InputError("x must be a real Variable, or a symmetric or Hermitian one.")


def _require_loss_of(x: cp.Variable, loss: cp.Expression) -> None:
    if not isinstance(loss, cp.Expression) or loss.size != 1 or loss.is_complex():
        raise InputError("loss must be a real scalar CVXPY expression.")
    if [variable.id for variable in loss.variables()] != [x.id]:
        raise InputError("loss must depend on x, and on no other variable.")


def _gradient_expression(x: cp.Variable, loss: cp.Expression) -> cp.Expression:
    """∇loss in the shape of x, as an affine expression."""
    flat = LossGradient(x, loss)
    if all(parameter.value is not None for parameter in loss.parameters()):
        check_data(loss)
        flat.quadratic()  # so that a loss which is no convex quadratic is refused at once
    for parameter in loss.parameters():
        # A product of Parameters makes CVXPY compile again, and so read their new values.
        flat = flat + 0 * cp.real(cp.sum(parameter) * cp.sum(parameter) + 0j)
    entries = flat[::2] + 1j * flat[1::2] if x.is_complex() else flat
    gradient = cp.reshape(entries, x.shape, order="C")
    return (gradient + gradient.H) / 2 if is_hermitian(x) else gradient


class LossGradient(LinearImage):
    """The gradient of a quadratic loss, in the variable's real coordinates."""

    def __init__(self, x: cp.Variable, loss: cp.Expression) -> None:
        reader = _reader_for(x)
        self._loss = loss
        self._reader: QuadraticReader | None = reader
        super().__init__(x, reader.space.size)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_reader": None}  # it knows objects by ids, which a copy changes

    def quadratic(self) -> Quadratic:
        """The loss at the Parameters' current values."""
        if self._reader is None or self._loss.parameters():
            self._reader = _reader_for(self.argument)
        try:
            return self._reader.convex_quadratic(self._loss)
        except Declined as reason:
            raise InputError(f"loss must be a convex quadratic, but {reason}.") from None

    def image(self, value: Array) -> Array:
        point = value if is_hermitian(self.argument) else value.ravel()
        return coordinates(self.quadratic().gradient(point))

    def explicit(self) -> tuple[Matrix, Array]:
        """The Hessian, and the gradient at zero."""
        loss = self.quadratic()
        hessian: Matrix = sp.diags_array(np.broadcast_to(2.0 * loss.ridge, self.size), format="csc")
        for weight, term in loss.terms:
            hessian = hessian + 2 * weight * self._half_hessian(term)
        x = self.argument
        zero = np.zeros(x.shape, complex if x.is_complex() else float)
        return hessian, self.image(zero)

    def _half_hessian(self, term: Form | LeastSquares) -> Matrix:
        """Q for xᵀQx, and AᵀA for ‖Ax − b‖²."""
        matrix = term.matrix if isinstance(term, Form) else term.operator.explicit()
        if not sp.issparse(matrix):
            require_memory("The Dantzig set as a matrix", _BYTES_PER_ENTRY * self.size * self.size)
        return matrix if isinstance(term, Form) else cast(Matrix, matrix.T @ matrix)


def _reader_for(x: cp.Variable) -> QuadraticReader:
    return QuadraticReader(Coordinates([x]), is_hermitian(x))
