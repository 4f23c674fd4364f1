"""From a statement to a `Model`, or a reason why not. Nothing is ever left unaccounted for."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.inputs import Array, as_number, dense
from cvxsimplex.core.likelihood import Likelihood
from cvxsimplex.core.limits import Limits, Multipliers
from cvxsimplex.core.model import GradientBall, Model
from cvxsimplex.core.operators import Design, coordinates
from cvxsimplex.modeling.dantzig_set import DantzigSet
from cvxsimplex.modeling.diagnostics import warn_of_constant_norms
from cvxsimplex.modeling.native.objective import ObjectiveReader
from cvxsimplex.modeling.native.quadratics import Parts
from cvxsimplex.modeling.reading.describe import describe
from cvxsimplex.modeling.reading.entrywise import Kink, common_level, read_kink
from cvxsimplex.modeling.reading.linear import constant
from cvxsimplex.modeling.reading.rows import Block, LinearSystem, read_blocks
from cvxsimplex.modeling.reading.terms import SummandReader
from cvxsimplex.modeling.sets import Simplex
from cvxsimplex.modeling.size_sets import Cardinality, Rank
from cvxsimplex.modeling.statement import Statement

_MAX_ROWS = 1000
NOT_ON_A_SET = "the variable is not on a simplex or a spectraplex"


class Recogniser:
    """Reads a problem on one simplex. Between readings only the Parameter `varying` changes."""

    is_matrix = False

    @property
    def suits_conic_steps(self) -> bool:
        return False

    def __init__(self, statement: Statement, varying: Any) -> None:
        (self.variable,) = statement.space.variables
        self.statement = statement
        self.reader = ObjectiveReader(statement.space, self.is_matrix, varying)
        self._varying = varying
        self._terms = SummandReader(statement.objective, statement.sign, varying)
        self._blocks: dict[int, list[Block]] = {}
        self._set: Model | None = None
        self._system: LinearSystem | None = None
        self._level: Array | None = None

    def point(self, flat: Array) -> Array:
        return flat

    def coordinates(self, point: Array) -> Array:
        return coordinates(point)

    def model(self) -> Model:
        """The problem at the Parameters' current values."""
        first = self._set is None
        if self._set is None or self._moving:
            self._set = self._with_size_limit(self.read_set())
        terms = self._terms.read()
        parts = self.reader.read(terms)
        model = self.with_objective(self._set, parts)
        if first:
            own = [self.variable]
            warn_of_constant_norms(terms, own * (not self.is_matrix), own * self.is_matrix)
        return model

    @cached_property
    def _moving(self) -> set[int]:
        """The ids of the constraints that hold the Parameter `varying`."""
        if self._varying is None:
            return set()
        constraints = self.statement.constraints + self.statement.size_limits
        return {own.id for own in constraints if any(p is self._varying for p in own.parameters())}

    def blocks(self, source: int) -> list[Block]:
        constraint = self.statement.constraints[source]
        if source not in self._blocks or constraint.id in self._moving:
            self._blocks[source] = read_blocks(source, constraint, self.statement.space)
        if not self._blocks[source]:
            raise Declined(f"the constraint {describe(constraint)} is not linear")
        return self._blocks[source]

    def _with_size_limit(self, model: Model) -> Model:
        limits = self.statement.size_limits
        kind = Rank if self.is_matrix else Cardinality
        if any(
            not isinstance(own, kind) or own.argument is not self.variable or own.axis is not None
            for own in limits
        ):
            raise Declined("a limit on the size is not on the variable itself")
        if not limits:
            return model
        least = max(getattr(own, "min_weight", 0.0) for own in limits)
        return replace(model, max_size=min(own.limit for own in limits), min_weight=least)

    def own_set(self, kind: Any) -> Any:
        """The first set of this kind on the variable itself, or None."""
        own = (s for s, _ in self.statement.sets if s.argument is self.variable)
        return next((s for s in own if isinstance(s, kind)), None)

    @cached_property
    def ball_sources(self) -> list[int]:
        """The places, among the statement's constraints, of a Dantzig set's two gradient limits."""
        places = [place for own, place in self.statement.sets if isinstance(own, DantzigSet)]
        if len(places) > 1:
            raise Declined("there are several Dantzig sets")
        return [place.stop - back for place in places for back in (2, 1)]

    def ball(self) -> GradientBall | None:
        if (own := self.own_set(DantzigSet)) is None:
            return None
        radius = as_number("lam", constant(own.lam), zero_ok=True)
        return GradientBall(self.reader.convex_quadratic(own.loss), radius)

    def read_set(self) -> Model:
        """The feasible set, as a model without an objective."""
        size, count = self.variable.size, len(self.statement.constraints)
        if self.variable.is_complex():
            raise Declined(NOT_ON_A_SET)
        ball, sources = self.ball(), [i for i in range(count) if i not in self.ball_sources]
        own = self.own_set(Simplex | DantzigSet)
        if len(sources) == 2 and own is not None and getattr(own, "axis", None) is None:
            return Model(None, SimplexDomain(size, own.total_value), ball=ball)
        blocks = [block for source in sources for block in self.blocks(source)]
        self._system = system = LinearSystem(blocks, size)
        found = system.sum_row()
        if found is None:
            raise Declined(NOT_ON_A_SET)
        self._sum_row, total = found
        return Model(None, SimplexDomain(size, total), (), self._limits(system, total), ball)

    def _limits(self, system: LinearSystem, total: float) -> Limits | None:
        size, n_rows = self.variable.size, system.offset.size
        upper = np.where(system.upper >= total, np.inf, system.upper)
        if n_rows == 1 and not system.lower.any() and (upper == np.inf).all():
            return None
        if n_rows > _MAX_ROWS or n_rows * size > 5e7:
            raise Declined(f"{n_rows} linear constraints are too many for the dense kernel")
        others = np.arange(n_rows) != self._sum_row
        rows, ends = dense(system.matrix)[others], -system.offset[others]
        limits = Limits(system.lower, upper, rows, np.full(ends.size, -np.inf), ends)
        if any(block.affine.rest for block in system.blocks):
            kinks = {id(block): self._kink(block) for block in system.blocks}
            none = np.empty((0, size))
            self._level = common_level([kink.level for kink in kinks.values()])
            limits = replace(
                limits,
                rows=rows + system.gather(lambda b: kinks[id(b)].linear, none)[others],
                row_upper=ends - system.gather(lambda b: kinks[id(b)].constant)[others],
                trade_rows=system.gather(lambda b: kinks[id(b)].cost, none)[others],
            )
        row_lower = np.where(system.is_equality[others], limits.row_upper, -np.inf)
        return replace(limits, row_lower=row_lower)

    def _kink(self, block: Block) -> Kink:
        """The absolute values in a block's rows, which must leave them convex."""
        kinks = [read_kink(*piece, self.statement.space) for piece in block.affine.rest]
        if any(k is None or k.cost.min() < 0 or block.is_equality and k.cost.any() for k in kinks):
            constraint = self.statement.constraints[block.source]
            raise Declined(f"the constraint {describe(constraint)} is not linear")
        return Kink.sum(kinks, block.entries.size, self.variable.size)

    def with_objective(self, model: Model, parts: Parts) -> Model:
        loss: Any
        loss, penalties = self.reader.quadratic(parts)
        limits, size = model.limits, self.variable.size
        if parts.kinks or limits is not None and limits.trade_rows is not None:
            kink = Kink.sum(parts.kinks, 1, size)
            if kink.cost.min() < 0:
                raise Declined("an absolute value has a negative weight")
            level = common_level([kink.level, *[self._level] * (self._level is not None)])
            if level is not None:
                limits = limits or Limits.none(size)
                trade_rows = 0 * limits.rows if limits.trade_rows is None else limits.trade_rows
                holdings = np.nan_to_num(level)
                limits = replace(
                    limits, holdings=holdings, trade_rows=trade_rows, trade_cost=kink.cost[0]
                )
        peak = (parts.peak[0], parts.peak[1]) if parts.peak.any() else None
        if bool(penalties) + bool(peak) + bool(parts.inverse_squares) > 1:
            raise Declined("an inverse or ℓ∞ norm is mixed with another nonconvex term")
        is_special = peak or parts.inverse_squares or model.ball
        if parts.logs:
            if len(parts.logs) > 1 or not loss.is_linear or limits or is_special or model.max_size:
                raise Declined("a log-likelihood has curved terms or more constraints beside it")
            loss = Likelihood(Design(parts.logs[0][1]), parts.logs[0][0], loss)
        if model.max_size and (is_special or parts.penalties):
            raise Declined(
                "a limit on the size is mixed with another nonconvex term or a Dantzig set"
            )
        return replace(
            model,
            loss=loss,
            penalties=penalties,
            limits=limits,
            peak=peak,
            inverse_squares=parts.inverse_squares,
        )

    def duals(self, multipliers: Multipliers) -> list[Any]:
        """One dual value for each of the statement's constraints."""
        system, duals = self._system, [multipliers.reduced, multipliers.total, None, None]
        if system is not None:
            share = multipliers.total / system.matrix[self._sum_row, 0]
            rows = np.insert(multipliers.rows, self._sum_row, share)
            duals = system.duals(self.statement.constraints, multipliers.reduced, rows)
        for source, sign in zip(self.ball_sources, (1, -1)):
            assert multipliers.ball is not None
            duals[source] = np.maximum(sign * multipliers.ball, 0.0)
        return duals
