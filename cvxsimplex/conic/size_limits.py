"""Counts and `Rank` over conic steps: the relaxation first, and then the outer method."""

import math
from dataclasses import replace

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.program import Program
from cvxsimplex.conic.rank import RankPenalty
from cvxsimplex.conic.supports import ConicSupports, SolveStatement
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.language.size_sets import Rank
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.outer.branching.tree import Goal
from cvxsimplex.solvers.outer.rank import RankSearch
from cvxsimplex.solvers.outer.supports.proof import best_support

_RANK_TOLERANCE = 1e-7  # of the objective's unit


def solve_with_counts(
    unlimited: Statement,
    counts: Counts,
    start: Array | None,
    solve: SolveStatement,
    options: Options,
    goal: Goal | None,
) -> Solution:
    try:
        relaxed = solve(unlimited, start)
    except NoSolution as failure:
        if not failure.is_unbounded:
            raise
        feasibility = unlimited.minimising(cp.Constant(0.0))  # the counts may yet bound it
        relaxed = Solution(solve(feasibility, None).point, -math.inf)
    supports = ConicSupports(unlimited, counts, relaxed, solve, options)
    x = relaxed.point
    if relaxed.value > -math.inf and counts.is_met_by(x) and not counts.cost(x):
        return relaxed
    return best_support(supports, None if start is None else np.nan_to_num(start), goal)


def solve_within_rank(
    statement: Statement, start: Array | None, solve: SolveStatement, options: Options
) -> Solution:
    limit, *others = statement.size_limits
    assert isinstance(limit, Rank)
    if others:
        raise InputError("Several limits on rank need the native route, and one matrix.")
    unlimited = statement.changed(None)
    unlimited.size_limits = []
    program = Program(unlimited)
    try:
        relaxed = solve(unlimited, start)
    except NoSolution as failure:
        if not failure.is_unbounded:
            raise
        message = "Without Rank, the objective falls without limit."
        raise NoSolution(Status.DIVERGED, message) from None
    penalty = RankPenalty(unlimited, limit, program, relaxed, solve, options)
    if penalty.is_met_at(relaxed.point):
        return relaxed
    matrix = penalty.matrix_in(relaxed.point)
    search = RankSearch(penalty.descend, penalty.domain, limit.limit, relaxed, matrix)
    one_at_a_time = replace(options, n_jobs=1, starts=1)  # each solve has the user's restarts
    return search.run(one_at_a_time, _RANK_TOLERANCE * program.objective_unit)
