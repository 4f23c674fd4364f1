"""A solve of the model as the user wrote it, and how far its answer can be believed.

It is a second opinion on our scaling, which can mislead: an exact penalty, for one, suits no
scaling. But a solver's tolerances are absolute, so unscaled it cannot see what is tiny in the
user's units. Hence these rules:

- A feasible point always counts, since the check has seen it.
- "Optimal" needs a visible objective or a proof. Any feasible point minimises a tiny objective to
  within the tolerances.
- A lower bound needs a visible objective and no integers. A branching solver's gap rests on
  absolute tolerances too.
- A point that the check rejects supports a claim of infeasibility: the solver cannot see the rows
  in question.
- "Unbounded" confirms the same claim. But a point does not refute it, since the solver may have
  missed a tiny gradient; `second_opinion.py` then looks for the fall itself.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

from cvxsimplex.check.verdict import Check, Verdict
from cvxsimplex.conic.attempts import Answer, Attempts, claims, if_feasible
from cvxsimplex.conic.program import Program
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.status import Status

# An objective whose unit is under this is lost in the solvers' tolerances, which are absolute.
_LEAST_VISIBLE = 1e-4
_ROUGH_GAP = 0.1  # of the objective's scale; an exact penalty of weight 1e9 leaves a few percent


@dataclass(frozen=True)
class UnscaledSolve:
    answer: Answer
    is_objective_visible: bool

    @classmethod
    def run(cls, attempts: Attempts, program: Program, start: Array | None) -> Self:
        """`program` is the statement under its first scaling, which tells the objective's unit."""
        as_written = Program(attempts.check.statement, as_written=True)
        return cls(attempts.answer(as_written, start), program.objective_unit >= _LEAST_VISIBLE)

    def refutation(self) -> Verdict | None:
        """Its point if that is feasible, and as optimal only if that can be believed."""
        verdict = if_feasible(self.answer)
        if verdict is None:
            return None
        is_believed = verdict.certified or self.is_objective_visible
        if is_believed or verdict.solution.status != Status.OPTIMAL:
            return verdict
        return replace(verdict, solution=replace(verdict.solution, status=Status.INACCURATE))

    def without_unsafe_bound(self, check: Check) -> Self:
        if not isinstance(self.answer, Verdict):
            return self
        if self.is_objective_visible and not check.statement.space.is_integer.any():
            return self
        verdict = check.judge(replace(self.answer.solution, lower_bound=-math.inf))
        return replace(self, answer=verdict)

    @property
    def confirms_infeasible(self) -> bool:
        if isinstance(self.answer, Verdict):
            return self.answer.violation is not None
        return claims(self.answer, Status.INFEASIBLE)

    @property
    def confirms_unbounded(self) -> bool:
        return claims(self.answer, Status.UNBOUNDED)

    def confirms_optimal(self, best: Verdict) -> bool:
        """Whether it is a sound optimum, with the value of `best`."""
        if not isinstance(self.answer, Verdict) or not self.is_objective_visible:
            return False
        solution = self.answer.solution
        if solution.status != Status.OPTIMAL or solution.doubt:
            return False
        inspection = self.answer.inspection
        if solution.has_bound and not inspection.is_negligible(solution.gap, _ROUGH_GAP):
            return False  # the solver had another point in mind
        return not best.inspection.is_contradiction(solution.value - best.solution.value)
