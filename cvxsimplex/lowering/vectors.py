"""Lowering a problem in real variables of any shapes, under linear rows and limits on losses."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, dense, is_large_and_sparse
from cvxsimplex.core.constraints import LinearConstraints, Trades
from cvxsimplex.core.domains import Domain, SimplexDomain, WholeSpace
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.solution import Duals, Multipliers
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.kinks import Kink, common_holdings, read_kink
from cvxsimplex.expressions.linear_system import LinearSystem
from cvxsimplex.expressions.matrices import count_nonzero
from cvxsimplex.expressions.rows import Block
from cvxsimplex.expressions.terms import Summand
from cvxsimplex.language.sets import Simplex
from cvxsimplex.lowering.base import FeasibleSet, Lowering
from cvxsimplex.lowering.limits import LimitReading, is_limit_on_loss, read_limit
from cvxsimplex.model.diagnostics import warn_of_constant_norms
from cvxsimplex.model.statement import Statement

# The active set holds its rows dense.
_MAX_ROWS = 1000
_MAX_ROW_ENTRIES = 5e7


def _plain_simplex(statement: Statement) -> Domain | None:
    """A `Simplex` on the variable and nothing else, which is common enough to spare the rows."""
    variable = statement.space.variables[0]
    if len(statement.sets) != 1 or len(statement.constraints) != 2:
        return None
    ((simplex, _),) = statement.sets
    is_whole = type(simplex) is Simplex and simplex.argument is variable and simplex.axis is None
    return SimplexDomain(variable.size, simplex.total_value) if is_whole else None


# Each gives the domain that all of a statement's convex constraints amount to, or None. Where none
# does, the constraints must be linear rows. They are asked only about one variable.
DOMAIN_RULES: list[Callable[[Statement], Domain | None]] = [_plain_simplex]


class VectorLowering(Lowering):
    """On one simplex, it also takes a Dantzig set and a count."""

    is_matrix = False

    _system: LinearSystem | None = None
    _domain: Domain
    _limits: dict[int, LimitReading]  # by the constraint's place in the statement
    _sum_row: int | None = None  # the row of that system which puts all coordinates on a simplex

    def point(self, flat: Array) -> Array:
        return flat

    def duals(self, multipliers: Multipliers) -> Duals:
        system = self._system
        if system is None:
            return [multipliers.reduced_gradient, multipliers.total]
        of_rows = multipliers.rows
        if (row := self._sum_row) is not None:
            of_rows = np.insert(of_rows, row, multipliers.total / system.matrix[row, 0])
        duals = system.duals(self.statement.constraints, multipliers.reduced_gradient, of_rows)
        for source, sign in zip(self._ball_sources, (1, -1)):
            assert multipliers.ball is not None
            duals[source] = np.maximum(sign * multipliers.ball, 0.0)
        for (source, reading), multiplier in zip(self._limits.items(), multipliers.limits):
            duals[source] = duals[source] + reading.dual_factor * multiplier
        return duals

    def typical_point(self, solution: Array, rng: np.random.Generator) -> Array:
        """Off the simplices, each variable varies by as much as its own largest entry."""
        if self._system is None or self._sum_row is not None:
            return super().typical_point(solution, rng)
        point = rng.standard_normal(solution.size)
        for place in self.statement.space.places.values():
            point[place] *= np.abs(solution[place]).max()
        point = np.clip(point, self._system.lower, self._system.upper)
        simplices = self._system.simplices().disjoint()
        weights = rng.exponential(size=simplices.places.size)
        sums = np.bincount(simplices.groups, weights)
        point[simplices.places] = weights * (simplices.totals / sums)[simplices.groups]
        return point

    def _warn_of_constant_norms(self, terms: list[Summand]) -> None:
        if self.variable is not None and (self._system is None or self._sum_row is not None):
            warn_of_constant_norms(terms, [self.variable], [])
        elif self._system is not None and any(isinstance(t.atom, cp.norm1 | cp.abs) for t in terms):
            warn_of_constant_norms(terms, self._variables_on_simplices(self._system), [])

    def _variables_on_simplices(self, system: LinearSystem) -> list[cp.Variable]:
        space = self.statement.space
        simplices = system.simplices().disjoint()
        group_of = np.full(space.size, -1)
        group_of[simplices.places] = simplices.groups

        def is_made_of_simplices(variable: cp.Variable) -> bool:
            groups = np.unique(group_of[space.places[variable.id]])
            return bool(groups.min() >= 0 and simplices.sizes[groups].sum() == variable.size)

        return list(filter(is_made_of_simplices, space.variables))

    def _read_set(self) -> FeasibleSet:
        for rule in DOMAIN_RULES if self.variable is not None else ():
            if (domain := rule(self.statement)) is not None:
                return FeasibleSet(domain)
        balls = self._gradient_balls()
        sources = [i for i in range(len(self.statement.constraints)) if i not in self._ball_sources]
        space = self.statement.space
        blocks = {source: self._linear_blocks(source) for source in sources}
        limits = [source for source in sources if is_limit_on_loss(blocks[source], space)]
        rows = [block for source in sources if source not in limits for block in blocks[source]]
        last = self._system
        system = (last and last.with_blocks(rows)) or LinearSystem(rows, space.size)
        if not self._has_last_simplex(system):
            self._find_domain(system)
        self._system = system
        lower = system.lower if self._sum_row is None else np.zeros(system.lower.size)
        constraints = self._linear_constraints(system, self._domain, lower)
        self._limits = {
            source: read_limit(self.statement.constraints[source], self._reader, lower)
            for source in limits
        }
        on_losses = [reading.limit for reading in self._limits.values()]
        return FeasibleSet(self._domain, (*constraints, *on_losses, *balls), lower)

    def _find_domain(self, system: LinearSystem) -> None:
        size = system.lower.size
        simplices = system.simplices()
        (whole,) = np.nonzero(simplices.sizes == size)
        if whole.size:
            self._sum_row = simplices.rows[whole[0]]
            self._domain = SimplexDomain(size, float(simplices.totals[whole[0]]))
        else:
            self._sum_row = None
            self._domain = WholeSpace(size)

    def _has_last_simplex(self, system: LinearSystem) -> bool:
        """Whether the last reading's sum is still in its row, as along most paths."""
        last = self._system
        if last is None or self._sum_row is None:
            return False
        if last.offset.size != system.offset.size or system.lower.min() < 0:
            return False
        row = slice(self._sum_row, self._sum_row + 1)
        has_same_row = np.array_equal(dense(last.matrix[row]), dense(system.matrix[row]))
        has_same_total = last.offset[row] == system.offset[row]
        return bool(has_same_row and has_same_total and system.is_equality[row])

    def _linear_constraints(
        self, system: LinearSystem, domain: Domain, lower: Array
    ) -> list[LinearConstraints]:
        """What the system says beyond the domain. Absolute values may rely on `lower`."""
        n_rows = system.offset.size
        upper = system.upper
        if isinstance(domain, SimplexDomain):
            upper = np.where(upper >= domain.total, np.inf, upper)
            if n_rows == 1 and not system.lower.any() and (upper == np.inf).all():
                return []
        elif is_large_and_sparse(n_rows * domain.dim, count_nonzero(system.matrix)):
            raise Declined("the linear constraints are many and sparse")
        if n_rows > _MAX_ROWS or n_rows * domain.dim > _MAX_ROW_ENTRIES:
            raise Declined(f"{n_rows} linear constraints are too many for the dense kernel")
        others = np.arange(n_rows) != self._sum_row
        rows = dense(system.matrix)[others]
        limits = -system.offset[others]
        trades = None
        if any(block.affine.rest for block in system.blocks):
            kinks = {id(block): self._kink(block, lower) for block in system.blocks}
            no_rows = np.empty((0, domain.dim))
            rows = rows + system.gather(lambda block: kinks[id(block)].linear, no_rows)[others]
            limits = limits - system.gather(lambda block: kinks[id(block)].constant)[others]
            if (
                holdings := common_holdings([kink.holdings for kink in kinks.values()])
            ) is not None:
                costs = system.gather(lambda block: kinks[id(block)].cost, no_rows)[others]
                trades = Trades(np.nan_to_num(holdings), costs)
        row_lower = np.where(system.is_equality[others], limits, -np.inf)
        return [LinearConstraints(system.lower, upper, rows, row_lower, limits, trades)]

    def _kink(self, block: Block, lower: Array) -> Kink:
        """The absolute values in a block's rows, which must leave them convex."""
        kinks = []
        for atom, weights in block.affine.rest:
            kink = read_kink(atom, weights, self.statement.space, lower)
            if kink is None or kink.cost.min() < 0 or (block.is_equality and kink.cost.any()):
                constraint = self.statement.constraints[block.source]
                raise Declined(f"the constraint {describe(constraint)} is not linear")
            kinks.append(kink)
        return Kink.sum(kinks, block.entries.size, lower.size)
