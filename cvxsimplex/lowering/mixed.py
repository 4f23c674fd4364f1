"""Reading a problem as loss(B) + λ · mixed_norm(B), for Algorithm 1.

B must be the only variable, and B ⪰ 0 the only constraint, if there is one. Each measurement of B
gets a variable as its stand-in, and the loss is read as a smooth function of those. So no matrix
on B's entries is needed.
"""

from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import Declined
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.piecewise import Hinges
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.coordinates import Coordinates, dtype_of
from cvxsimplex.expressions.dcp_forms import resolve
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.expressions.rows import psd_variables
from cvxsimplex.expressions.terms import summands
from cvxsimplex.expressions.trees import rebuilt
from cvxsimplex.language.mixed_norm import MixedNorm
from cvxsimplex.lowering.bilinear import read_measurement
from cvxsimplex.lowering.objective import Objective
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.factored.losses import FactoredLoss
from cvxsimplex.solvers.factored.measurements import Measurement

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
    stand_ins = _StandIns(B)
    loss = statement.sign * substituted(statement.objective, norm, cp.Constant(0.0))
    function = _smooth_function(resolve(stand_ins.put_in(loss)), stand_ins.variables)
    measurements = tuple(stand_ins.measurements)
    factored = FactoredLoss(function, measurements, B.shape, dtype_of(B), is_symmetric)
    return FactoredProblem(factored, lam, norm.gamma, is_psd)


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


class _StandIns:
    """A variable for each measurement of B, which may be B itself."""

    def __init__(self, B: cp.Variable) -> None:
        self._B = B
        self._by_node: dict[int, cp.Expression] = {}
        self.variables: list[cp.Variable] = []
        self.measurements: list[Measurement] = []

    def put_in(self, expr: cp.Expression) -> cp.Expression:
        if id(expr) in self._by_node:
            return self._by_node[id(expr)]
        if expr.is_constant():
            return expr
        if (measurement := read_measurement(expr, self._B)) is None:
            return rebuilt(expr, self.put_in)
        variable = cp.Variable(expr.shape, complex=not measurement.is_real)
        self.variables.append(variable)
        self.measurements.append(measurement)
        # A curve of the bare variable would be taken for a barrier, and declined.
        self._by_node[id(expr)] = cp.multiply(np.ones(expr.shape), variable)
        return self._by_node[id(expr)]


def _smooth_function(loss: cp.Expression, variables: list[cp.Variable]) -> Loss:
    if not variables:
        raise Declined("there is no loss")
    reader = QuadraticReader(Coordinates(variables), False)
    objective = Objective.read(summands(loss), reader, lower=-np.inf)
    function = objective.loss()
    parts = LossSum.of(function)
    are_soft = all(isinstance(piece, Hinges) and piece.softness.all() for piece in parts.pieces)
    are_finite = all(link.link.least_argument == -np.inf for link in parts.links)
    if objective.all_penalties() or not (are_soft and are_finite):
        raise Declined("the loss is not smooth and convex everywhere")
    return function
