"""Lowering a problem whose variable, of any shape, lies on one simplex."""

from collections.abc import Callable

import numpy as np

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.core.constraints import LinearConstraints, Trades
from cvxsimplex.core.domains import Domain, SimplexDomain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.solution import Duals, Multipliers
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.kinks import Kink, common_holdings, read_kink
from cvxsimplex.expressions.linear_system import LinearSystem
from cvxsimplex.expressions.rows import Block
from cvxsimplex.language.sets import Simplex
from cvxsimplex.lowering.base import NOT_ON_A_SET, FeasibleSet, Lowering
from cvxsimplex.model.statement import Statement

# The active set holds its rows dense.
_MAX_ROWS = 1000
_MAX_ROW_ENTRIES = 5e7


def _plain_simplex(statement: Statement) -> Domain | None:
    """A `Simplex` on the variable and nothing else, which is common enough to spare the rows."""
    (variable,) = statement.space.variables
    if len(statement.sets) != 1 or len(statement.constraints) != 2:
        return None
    ((simplex, _),) = statement.sets
    is_whole = type(simplex) is Simplex and simplex.argument is variable and simplex.axis is None
    return SimplexDomain(variable.size, simplex.total_value) if is_whole else None


# Each gives the domain that all of a statement's convex constraints amount to, or None. Where none
# does, the constraints must be linear rows on a simplex.
DOMAIN_RULES: list[Callable[[Statement], Domain | None]] = [_plain_simplex]


class VectorLowering(Lowering):
    """Beside the simplex it takes linear rows, limits on trades, one Dantzig set and a count."""

    is_matrix = False

    _system: LinearSystem | None = None
    _simplex: SimplexDomain
    _sum_row: int  # the place of the simplex's own row in that system

    def point(self, coordinates: Array) -> Array:
        return coordinates

    def duals(self, multipliers: Multipliers) -> Duals:
        system = self._system
        if system is None:
            return [multipliers.reduced_gradient, multipliers.total]
        of_sum = multipliers.total / system.matrix[self._sum_row, 0]
        of_rows = np.insert(multipliers.rows, self._sum_row, of_sum)
        duals = system.duals(self.statement.constraints, multipliers.reduced_gradient, of_rows)
        for source, sign in zip(self._ball_sources, (1, -1)):
            assert multipliers.ball is not None
            duals[source] = np.maximum(sign * multipliers.ball, 0.0)
        return duals

    def _read_set(self) -> FeasibleSet:
        if self.variable.is_complex():
            raise Declined(NOT_ON_A_SET)
        for rule in DOMAIN_RULES:
            if (domain := rule(self.statement)) is not None:
                return FeasibleSet(domain)
        size = self.variable.size
        balls = self._gradient_balls()
        sources = [i for i in range(len(self.statement.constraints)) if i not in self._ball_sources]
        blocks = [block for source in sources for block in self._linear_blocks(source)]
        system = LinearSystem(blocks, size)
        if not self._has_last_simplex(system):
            self._find_simplex(system)
        self._system = system
        constraints = self._linear_constraints(system, self._simplex)
        return FeasibleSet(self._simplex, (*constraints, *balls))

    def _find_simplex(self, system: LinearSystem) -> None:
        simplices = system.simplices()
        (whole,) = np.nonzero(simplices.sizes == self.variable.size)
        if not whole.size:
            raise Declined(NOT_ON_A_SET)
        self._sum_row = simplices.rows[whole[0]]
        self._simplex = SimplexDomain(self.variable.size, float(simplices.totals[whole[0]]))

    def _has_last_simplex(self, system: LinearSystem) -> bool:
        """Whether the last reading's sum is still in its row, as along most paths."""
        last = self._system
        if last is None or last.offset.size != system.offset.size or system.lower.min() < 0:
            return False
        row = slice(self._sum_row, self._sum_row + 1)
        has_same_row = np.array_equal(dense(last.matrix[row]), dense(system.matrix[row]))
        has_same_total = last.offset[row] == system.offset[row]
        return bool(has_same_row and has_same_total and system.is_equality[row])

    def _linear_constraints(self, system: LinearSystem, domain: Domain) -> list[LinearConstraints]:
        """What the system says beyond the simplex, if anything."""
        n_rows = system.offset.size
        upper = np.where(system.upper >= domain.total, np.inf, system.upper)
        if n_rows == 1 and not system.lower.any() and (upper == np.inf).all():
            return []
        if n_rows > _MAX_ROWS or n_rows * domain.dim > _MAX_ROW_ENTRIES:
            raise Declined(f"{n_rows} linear constraints are too many for the dense kernel")
        others = np.arange(n_rows) != self._sum_row
        rows = dense(system.matrix)[others]
        limits = -system.offset[others]
        trades = None
        if any(block.affine.rest for block in system.blocks):
            kinks = {id(block): self._kink(block) for block in system.blocks}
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

    def _kink(self, block: Block) -> Kink:
        """The absolute values in a block's rows, which must leave them convex."""
        kinks = []
        for atom, weights in block.affine.rest:
            kink = read_kink(atom, weights, self.statement.space)
            if kink is None or kink.cost.min() < 0 or (block.is_equality and kink.cost.any()):
                constraint = self.statement.constraints[block.source]
                raise Declined(f"the constraint {describe(constraint)} is not linear")
            kinks.append(kink)
        return Kink.sum(kinks, block.entries.size, self.variable.size)
