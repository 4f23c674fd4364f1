"""The Dantzig set, and the gradient of a quadratic expression that it rests on."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.core.errors import Declined, InputError
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.operators import coordinates
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.expressions.affine import Coordinates
from cvxsimplex.expressions.attributes import is_hermitian
from cvxsimplex.expressions.data import check_data
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.language.measurements import LinearImage
from cvxsimplex.language.sets import (
    PLAIN,
    ConvexSet,
    Simplex,
    Spectraplex,
    as_setting,
    simplex_conditions,
    spectraplex_conditions,
    untransposed,
)


class DantzigSet(ConvexSet):
    """The constraint that x is in the simplex and ‖∇loss(x)‖∞ ≤ lam.

    `loss` is a convex quadratic expression in the variable `x` alone. For a symmetric or
    Hermitian `x` the set is in the spectraplex, and the norm is the spectral one. `lam` is a
    nonnegative number or a Parameter. At 0 the set holds the points that minimise the loss
    without constraints; an empty set is reported with the least `lam` that is feasible.
    """

    def __init__(self, x: cp.Variable, loss: cp.Expression, lam: Any) -> None:
        if isinstance(x, cp.Expression):
            x, _, self._is_flipped = untransposed(x)
        if not isinstance(x, cp.Variable) or x.is_complex() and not is_hermitian(x):
            raise InputError("x must be a real Variable, or a symmetric or Hermitian one.")
        if not isinstance(loss, cp.Expression) or loss.size != 1 or loss.is_complex():
            raise InputError("loss must be a real scalar CVXPY expression.")
        if [variable.id for variable in loss.variables()] != [x.id]:
            raise InputError("loss must depend on x, and on no other variable.")
        self.loss, self.total = loss, cp.Constant(1.0)
        self.lam = lam = as_setting("lam", lam, zero_ok=True)
        flat = LossGradient(x, loss)
        if all(parameter.value is not None for parameter in loss.parameters()):
            check_data(loss)
            flat.quadratic()
        for parameter in loss.parameters():
            # A product of Parameters makes CVXPY compile again, and so read their new values.
            flat = flat + 0 * cp.real(cp.sum(parameter) * cp.sum(parameter) + 0j)
        if is_hermitian(x):
            entries = flat[::2] + 1j * flat[1::2] if x.is_complex() else flat
            gradient = cp.reshape(entries, x.shape, order="C")
            self.gradient = (gradient + gradient.H) / 2
            own = spectraplex_conditions(x, 1.0)
        else:
            self.gradient = cp.reshape(flat, x.shape, order="C")
            own = simplex_conditions(x, 1.0, None)
        self._cone = own[0][0]
        super().__init__(x, own + self._ball(lam))

    def _ball(self, radius: cp.Expression) -> list[tuple[str, cp.Expression]]:
        if self._cone == "PSD":
            radius = radius * sp.eye_array(self.gradient.shape[0], format="csc")
        return [(self._cone, radius - self.gradient), (self._cone, radius + self.gradient)]

    def limits(self, radius: cp.Expression) -> list[cp.Constraint]:
        """The two limits on the gradient, for another radius."""
        return [PLAIN[cone](expr) for cone, expr in self._ball(radius)]

    nonneg_dual, sum_dual = Simplex.nonneg_dual, Simplex.sum_dual
    psd_dual, trace_dual = Spectraplex.psd_dual, Spectraplex.trace_dual

    @property
    def gradient_dual(self) -> Any:
        """The multiplier of ∇loss ≤ lam, less that of ∇loss ≥ −lam."""
        return None if self.dual_value is None else self._multiplier(2) - self._multiplier(3)


class LossGradient(LinearImage):
    """The gradient of a quadratic loss, in the variable's real coordinates."""

    def __init__(self, x: cp.Variable, loss: cp.Expression) -> None:
        self._loss, self._reader = loss, QuadraticReader(Coordinates([x]), is_hermitian(x))
        super().__init__(x, self._reader.space.size)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reader": None}  # it knows objects by ids, which a copy changes

    def quadratic(self) -> Quadratic:
        if self._reader is None or self._loss.parameters():
            x = self.argument
            self._reader = QuadraticReader(Coordinates([x]), is_hermitian(x))
        try:
            return self._reader.convex_quadratic(self._loss)
        except Declined as reason:
            raise InputError(f"loss must be a convex quadratic, but {reason}.") from None

    def image(self, value: Array) -> Array:
        return coordinates(
            self.quadratic().gradient(value if is_hermitian(self.argument) else value.ravel())
        )

    def explicit(self) -> tuple[Matrix, Array]:
        loss, x, size = self.quadratic(), self.argument, self.size
        matrix = sp.diags_array(np.broadcast_to(2.0 * loss.ridge, size), format="csc")
        for weight, term in loss.terms:
            factor = term.matrix if isinstance(term, Form) else term.operator.explicit()
            if not sp.issparse(factor):
                require_memory("The Dantzig set as a matrix", 100.0 * size * size)
            matrix = matrix + 2 * weight * (factor if isinstance(term, Form) else factor.T @ factor)
        return matrix, self.image(np.zeros(x.shape, complex if x.is_complex() else float))
