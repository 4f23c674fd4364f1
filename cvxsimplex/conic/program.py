"""A problem in scaled form, from which the convex subproblems are made."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.check.cones import cone_violation
from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.conic.scaling import Scaling
from cvxsimplex.conic.units import power_of_two
from cvxsimplex.core.arrays import Array, Coefficients
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.calculus import Differentiator
from cvxsimplex.expressions.curvature import Split, resolve, weighted
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.terms import Summand
from cvxsimplex.expressions.trees import rebuilt
from cvxsimplex.language.sets import real_rows
from cvxsimplex.model.statement import Statement


@dataclass(frozen=True)
class Condition:
    """expr ≤ 0 or expr = 0 in the user's variables, with the scale of each entry."""

    expr: cp.Expression
    is_equality: bool
    sizes: Array

    def violation(self, at: Differentiator) -> float:
        excess = np.nan_to_num(at(self.expr) / self.sizes, nan=np.inf)
        return float((np.abs(excess) if self.is_equality else excess).max(initial=0.0))


class Program:
    """The statement at its Parameters' current values. Points are in the scaling's units.

    Attributes:
        size: The unit of the objective.
    """

    def __init__(
        self,
        statement: Statement,
        near: Array | None = None,
        as_written: bool = False,
    ) -> None:
        self.space = statement.space
        objective = resolve(statement.objective)
        self.split = Split.of(objective, statement.sign)
        self.n_stated = len(statement.constraints)
        self.constraints = [*map(resolve, statement.constraints), *self.split.domains]
        self.nonconvex = [own for own in self.constraints if not own.is_dcp()]
        for own in self.nonconvex:  # a tangent forgets where its term is defined
            self.constraints += [
                limit for arg in own.args for limit in arg.domain if limit.is_dcp()
            ]
        self.geometry = Geometry(self.constraints, self.space, statement.hermitian)
        atoms = [term.atom for term in self.split.convex + self.split.concave]
        self.scaling = Scaling([*atoms, *self.constraints], self.geometry, near, as_written)
        self.units = self.scaling.unit_vector
        sizes = self.scaling.measure(self.split)
        self.size = 1.0 if as_written else float(power_of_two(sizes.max(initial=0.0)))
        self.conditions = [self._condition(constraint) for constraint in self.constraints]
        self._last: tuple[bytes, Differentiator | None] = b"", None

    def at(self, point: Array) -> Differentiator:
        """The same evaluator while the point stays the same, so that no term is computed twice."""
        key, evaluator = self._last
        if point.tobytes() != key or evaluator is None:
            evaluator = Differentiator(self.space.unpack(point * self.units))
            self._last = point.tobytes(), evaluator
        return evaluator

    def point_of(self, solution: cx.Solution) -> Array:
        twins = self.scaling.twin_space
        unused = {twin.id: np.zeros(twin.shape) for twin in twins.variables}
        return twins.pack(unused | solution.primal_vars)

    def objective(self, point: Array) -> float:
        at, split = self.at(point), self.split
        total = sum(weight / (at(below).item() or np.nan) for weight, below in split.inverses)
        for term in split.convex + split.concave:
            used = term.weights != 0
            total += (term.weights[used] @ at(term.atom).ravel()[used]).real
        return np.inf if np.isnan(total) else float(total)

    def size_at(self, point: Array) -> float:
        """The magnitude of the objective's largest term."""
        return float(self.scaling.term_sizes(self.split, self.at(point)).max(initial=0.0))

    # With the next three, a program is a `NonconvexObjective`.

    @property
    def is_convex(self) -> bool:
        """Whether its objective is."""
        return self.split.is_convex

    def concave_gradient(self, x: Array) -> Coefficients:
        terms = self.split.concave
        return sum(self.gradient(term.atom, term.weights, x) for term in terms)

    @property
    def inverse_terms(self) -> list["_InverseTerm"]:
        return [_InverseTerm(self, *inverse) for inverse in self.split.inverses]

    def gradient(self, atom: cp.Expression, weights: Array, point: Array) -> Array:
        """That of weights · atom, in the scaled point."""
        return self.at(point).gradient(atom, weights, self.space) * self.units

    def violation(self, point: Array) -> float:
        """The largest violation of a constraint, relative to its scale."""
        at, worst = self.at(point), 0.0
        for constraint, condition in zip(self.constraints, self.conditions):
            if isinstance(condition, Condition):
                worst = max(worst, condition.violation(at))
            else:
                args = [at(arg) / condition for arg in constraint.args]
                worst = max(worst, cone_violation(constraint, args))
        return worst

    @cached_property
    def flat(self) -> cp.Expression:
        """The point, as an expression in the twin variables."""
        parts = []
        for twin in self.scaling.twins.values():
            rows = real_rows(twin)
            parts.append(rows[0] if len(rows) == 1 else cp.vec(cp.vstack(rows), order="F"))
        return parts[0] if len(parts) == 1 else cp.hstack(parts)

    @cached_property
    def convex_part(self) -> cp.Expression:
        return self.scaled_sum(self.split.convex)

    @cached_property
    def constant(self) -> float:
        """The terms that `scaled_sum` leaves out."""
        fixed = (term for term in self.split.convex if term.atom.is_constant())
        return sum(float((term.weights @ constant(term.atom).ravel()).real) for term in fixed)

    def scaled_sum(self, terms: list[Summand]) -> cp.Expression:
        varying = [term for term in terms if not term.atom.is_constant()]
        atoms = [_with_fewer_rows(self.scaling(term.atom)) for term in varying]
        scaled = [weighted(atom, term.weights / self.size) for atom, term in zip(atoms, varying)]
        return cx.AddExpression(scaled) if scaled else cp.Constant(0.0)

    @cached_property
    def scaled_constraints(self) -> list[cp.Constraint | None]:
        """The convex constraints on the twin variables, with None in place of the others."""
        scaled: list[cp.Constraint | None] = []
        for constraint, condition in zip(self.constraints, self.conditions):
            if not constraint.is_dcp():
                scaled.append(None)
            elif isinstance(condition, Condition):
                expr = self.scaled_rows(condition, self.scaling(condition.expr))
                scaled.append(cp.Zero(expr) if condition.is_equality else cp.NonNeg(-expr))
            else:
                scaled.append(
                    constraint.copy([self.scaling(a) / condition for a in constraint.args])
                )
        return scaled

    @staticmethod
    def scaled_rows(condition: Condition, expr: cp.Expression) -> cp.Expression:
        sizes = condition.sizes
        if np.ptp(sizes):
            return cp.multiply(1 / sizes.reshape(expr.shape), expr)
        return expr if sizes.flat[0] == 1 else expr / sizes.flat[0]

    def user_duals(self, scaled: list[Any]) -> list[Any]:
        """The constraints' dual values, from those of their scaled forms."""
        duals = []
        for condition, dual in zip(self.conditions, scaled):
            if dual is not None and isinstance(condition, Condition):
                dual = (
                    np.reshape(dual, condition.sizes.shape, order="F") * self.size / condition.sizes
                )
                dual = dual[()]
            elif dual is not None and isinstance(condition, float):
                factor = self.size / condition
                is_list = isinstance(dual, list | tuple)
                dual = [factor * part for part in dual] if is_list else factor * np.asarray(dual)
            duals.append(dual)
        return duals

    def _condition(self, constraint: cp.Constraint) -> Condition | float:
        """The scaled rows of an equality or inequality, or the one scale of a cone."""
        if (found := oriented(constraint)) is None:
            if isinstance(constraint, cp.FiniteSet):
                return 1.0
            sizes = [self.scaling.size(arg, typical=True).max() for arg in constraint.args]
            return float(power_of_two(max(sizes)))
        expr, sign, is_equality = found
        sizes = np.broadcast_to(self.scaling.row_sizes(constraint), expr.shape)
        if isinstance(constraint, cx.Inequality):
            low, high = (constant(side) if side.is_constant() else 0.0 for side in constraint.args)
            if np.any(low == np.inf) or np.any(high == -np.inf):
                raise NoSolution(
                    Status.INFEASIBLE, "An infinite limit is on the wrong side.", is_proved=True
                )
            if np.isinf(low).any() or np.isinf(high).any():
                kept = np.broadcast_to(np.isfinite(low) & np.isfinite(high), expr.shape)
                sides = [
                    np.nan_to_num(value, posinf=0, neginf=0) if side.is_constant() else side
                    for side, value in zip(constraint.args, (low, high))
                ]
                expr = cp.multiply(kept * 1.0, sides[0] - sides[1]) - np.where(
                    kept, 0.0, np.nan_to_num(sizes, posinf=1.0)
                )
        return Condition(expr if sign == 1 else -expr, is_equality, sizes)


@dataclass(frozen=True)
class _InverseTerm:
    program: Program
    weight: float
    expr: cp.Expression

    def denominator(self, x: Array) -> tuple[float, Array]:
        return self.program.at(x)(self.expr).item(), self.program.gradient(self.expr, np.ones(1), x)


def _with_fewer_rows(term: cp.Expression) -> cp.Expression:
    """Write |r| as 2 max(r, 0) − r, so that a solver factors the data in r once and not twice."""
    if isinstance(term, cp.multiply):  # the scale of the atom
        return rebuilt(term, _with_fewer_rows)
    if not isinstance(term, cp.abs | cp.norm1):
        return term
    residual = term.args[0]
    if residual.size < 30 or residual.is_complex() or not residual.is_affine():
        return term
    entries = 2 * cp.pos(residual) - residual
    if isinstance(term, cp.abs):
        return entries
    return cp.sum(entries, axis=term.axis, keepdims=term.keepdims)
