"""Reading a problem as loss(B) + λ · mixed_norm(B), for Algorithm 1.

B must be the only variable, and B ⪰ 0 the only constraint, if there is one. The loss is a convex
quadratic. That of phase retrieval is kept in terms of X, which avoids a matrix on B's entries.
"""

from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import Declined
from cvxsimplex.expressions.affine import read_affine
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.dcp_forms import resolve
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.expressions.rows import psd_variables
from cvxsimplex.expressions.terms import Squares, Summand, summands
from cvxsimplex.expressions.trees import rebuilt
from cvxsimplex.language.measurements import QuadraticMeasurements
from cvxsimplex.language.mixed_norm import MixedNorm
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.factored.losses import DenseLoss, PhaseLoss

if TYPE_CHECKING:
    from cvxsimplex.solvers.factored.problem import FactoredProblem


def lower_to_factors(statement: Statement, norm: MixedNorm) -> "FactoredProblem":
    """The statement as a problem in the factors.

    Raises:
        Declined: If it does not have the form above.
    """
    from cvxsimplex.solvers.factored.problem import FactoredProblem  # this imports Numba

    B = norm.args[0]
    variables = statement.space.variables
    is_only_variable = len(variables) == 1 and variables[0] is B
    if not is_only_variable or other_attributes(B):
        raise Declined("the norm is not of the problem's only variable")
    is_symmetric = B.id in statement.hermitian
    is_psd = _is_psd(statement, is_symmetric)

    terms = summands(statement.objective, statement.sign)
    lam = sum(term.weights[0] for term in terms if term.atom is norm)
    if not lam:
        raise Declined("the norm is not a term with a positive weight")
    loss_terms = [term for term in terms if term.atom is not norm and term.weights.any()]
    loss = _phase_loss(loss_terms, statement) or _dense_loss(statement, norm, is_symmetric)
    return FactoredProblem(loss, lam, norm.gamma, is_psd)


def substituted(node: cp.Expression, norm: MixedNorm, stand_in: cp.Expression) -> cp.Expression:
    """An expression or a constraint, with `stand_in` in place of the norm."""
    if node is norm:
        return stand_in
    return rebuilt(node, lambda argument: substituted(argument, norm, stand_in))


def _is_psd(statement: Statement, is_symmetric: bool) -> bool:
    """Whether the constraints say B ⪰ 0, of a symmetric B. Any others are declined."""
    n_cones = len(psd_variables(statement.constraints))
    n_accepted = n_cones if is_symmetric else 0
    if n_accepted < len(statement.constraints) or statement.has_size_limits:
        raise Declined("there are constraints other than B ⪰ 0")
    return n_cones > 0


def _dense_loss(statement: Statement, norm: MixedNorm, is_symmetric: bool) -> DenseLoss:
    loss = statement.sign * substituted(statement.objective, norm, cp.Constant(0.0))
    quadratic = QuadraticReader(statement.space, False).convex_quadratic(resolve(loss))
    if not quadratic.terms and not np.all(quadratic.ridge):
        raise Declined("the loss is not strictly curved, so the problem may be unbounded")
    return DenseLoss(quadratic, norm.args[0].shape, is_symmetric)


def _phase_loss(terms: list[Summand], statement: Statement) -> PhaseLoss | None:
    """Read weight · ‖scale · quadratic_measurements(B, X) + offset‖² + constant, or give None."""
    varying = [term for term in terms if not term.atom.is_constant()]
    if len(varying) != 1 or not isinstance(varying[0], Squares):
        return None
    squares = varying[0]
    residual = read_affine(squares.argument, statement.space)
    has_one_weight = squares.weights.size <= 1
    if not has_one_weight or squares.weights[0] < 0 or len(residual.rest) != 1:
        return None

    measurements, coefficients = residual.rest[0]
    if not isinstance(measurements, QuadraticMeasurements):
        return None
    is_of_variable = measurements.argument is statement.space.variables[0]
    is_only_scaled = coefficients.matrix is None
    on_entries = residual.weights.matrix  # None stands for a multiple of the identity
    has_other_terms = on_entries is None or on_entries.size > 0
    if not is_of_variable or not is_only_scaled or has_other_terms:
        return None

    constants = [term for term in terms if term is not squares]
    return PhaseLoss(
        X=measurements.operator.matrix,
        y=-residual.offset / coefficients.scale,
        weight=squares.weights[0] * coefficients.scale**2,
        constant=float(sum(term.weights @ constant(term.atom).ravel() for term in constants)),
    )
