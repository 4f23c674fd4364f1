"""Reading a problem as a quadratic loss plus a mixed norm, for Algorithm 1."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import Declined
from cvxsimplex.expressions.affine import read_affine
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.curvature import resolve
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.expressions.rows import psd_variables
from cvxsimplex.expressions.terms import Squares, Summand, summands
from cvxsimplex.expressions.trees import rebuilt
from cvxsimplex.language.measurements import QuadraticMeasurements
from cvxsimplex.language.mixed_norm import MixedNorm
from cvxsimplex.model.statement import Statement


def recognise(statement: Statement, atom: MixedNorm) -> Any:
    """A `FactoredProblem`, or a reason why not."""
    from cvxsimplex.solvers.factored.growth import FactoredProblem
    from cvxsimplex.solvers.factored.losses import DenseLoss, PhaseLoss

    B, variables = atom.args[0], statement.space.variables
    if len(variables) != 1 or variables[0] is not B or other_attributes(B):
        raise Declined("the norm is not of the problem's only variable")
    is_symmetric, cones = B.id in statement.hermitian, psd_variables(statement.constraints)
    if (
        len(cones) < len(statement.constraints)
        or statement.size_limits
        or cones
        and not is_symmetric
    ):
        raise Declined("there are constraints other than B ⪰ 0")
    terms = summands(statement.objective, statement.sign)
    lam = sum(term.weights[0] for term in terms if term.atom is atom)
    others = [term for term in terms if term.atom is not atom and term.weights.any()]
    if not lam:
        raise Declined("the norm is not a term with a positive weight")
    loss: Any
    if (found := _phase_retrieval(others, statement)) is not None:
        loss = PhaseLoss(*found)
    else:
        quadratic = QuadraticReader(statement.space, False).convex_quadratic(
            resolve(_without(statement, atom))
        )
        if not quadratic.terms and not np.all(quadratic.ridge):
            raise Declined("the loss is not strictly curved, so the problem may be unbounded")
        loss = DenseLoss(quadratic, B.shape, is_symmetric)
    return FactoredProblem(loss, lam, atom.gamma, bool(cones))


def _without(statement: Statement, atom: MixedNorm) -> cp.Expression:
    def drop(node: Any) -> Any:
        return cp.Constant(0.0) if node is atom else rebuilt(node, drop)

    return statement.sign * drop(statement.objective)


def _phase_retrieval(terms: list[Summand], statement: Statement) -> Any:
    """Read X, y, weight and constant from weight · ‖quadratic_measurements − y‖² + constant."""
    varying = [term for term in terms if not term.atom.is_constant()]
    if len(varying) != 1 or not isinstance(squares := varying[0], Squares):
        return None
    affine = read_affine(squares.argument, statement.space)
    if squares.weights.size > 1 or squares.weights[0] < 0 or len(affine.rest) != 1:
        return None
    (measured, own), direct = affine.rest[0], affine.weights.matrix
    if not isinstance(measured, QuadraticMeasurements) or own.matrix is not None:
        return None
    if direct is None or direct.size or measured.argument is not statement.space.variables[0]:
        return None
    offset = sum(
        term.weights @ constant(term.atom).ravel() for term in terms if term is not squares
    )
    weight = squares.weights[0] * own.scale**2
    return measured.operator.matrix, -affine.offset / own.scale, weight, float(offset)
