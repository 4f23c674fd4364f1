"""`Cardinality` and `Rank` over conic steps: the relaxation first, and then the outer method."""

import math
from dataclasses import replace

import cvxpy as cp

from cvxsimplex.conic.program import Program
from cvxsimplex.conic.rank import RankPenalty
from cvxsimplex.conic.supports import ConicSupports, SolveStatement
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.language.size_sets import Cardinality, Rank, SizeLimit
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.outer.rank import RankSearch
from cvxsimplex.solvers.outer.supports.search import SupportSearch

_RANK_TOLERANCE = 1e-7  # of the objective's unit


def solve_within_size(
    statement: Statement, start: Array | None, solve: SolveStatement, options: Options
) -> Solution:
    limit, *others = statement.size_limits
    if others or limit.axis is not None:
        raise InputError(
            "Several size limits, or one with an axis, need the native route: least squares with "
            "one design for all columns. Solve the columns one at a time instead."
        )
    unlimited = statement.changed(None)
    program = Program(unlimited)
    relaxed = _relaxed(unlimited, limit, start, solve)
    if isinstance(limit, Cardinality):
        supports = ConicSupports(unlimited, limit, program, relaxed, solve, options)
        if relaxed.value > -math.inf and supports.limit.is_met_by(supports.counted(relaxed)):
            return relaxed
        return SupportSearch(supports).run().bounded_by(relaxed)
    assert isinstance(limit, Rank)
    penalty = RankPenalty(unlimited, limit, program, relaxed, solve, options)
    if penalty.is_met_at(relaxed.point):
        return relaxed
    matrix = penalty.matrix_in(relaxed.point)
    search = RankSearch(penalty.descend, penalty.domain, limit.limit, relaxed, matrix)
    one_at_a_time = replace(options, n_jobs=1, starts=1)  # each solve has the user's restarts
    return search.run(one_at_a_time, _RANK_TOLERANCE * program.objective_unit)


def _relaxed(
    unlimited: Statement, limit: SizeLimit, start: Array | None, solve: SolveStatement
) -> Solution:
    """If it is unbounded, which says nothing of the limited problem, any point with value −∞."""
    try:
        return solve(unlimited, start)
    except NoSolution as failure:
        if not failure.is_unbounded:
            raise
    if isinstance(limit, Rank):
        raise NoSolution(Status.DIVERGED, "Without Rank, the objective falls without limit.")
    feasibility = unlimited.changed(None)
    feasibility.objective = cp.Constant(0.0)
    return Solution(solve(feasibility, None).point, -math.inf)
