"""The choice of a route, and of the next one when the check does not believe an answer.

1. Routes are tried in turn: native, conic steps, and the untouched model. The first solution that
   passes the check ends the search, and so does a claim of no solution that stands.
2. If nothing holds, the least doubtful answer is given, under an inaccurate status.
3. If time ran out or no point was found, the obvious points are tried too.
4. A conic answer that large offsets may have blurred is solved again around itself.
"""

import cvxpy as cp
import numpy as np

from cvxsimplex.check.farkas import proves_infeasibility
from cvxsimplex.check.verdict import Check, Verdict
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined, InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Multipliers
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.trees import Parameters
from cvxsimplex.model.diagnostics import warn_of_real_matrices
from cvxsimplex.model.rewriting import Rewriting
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Route
from cvxsimplex.routes.best_known import best_known
from cvxsimplex.routes.columns import ColumnsRoute
from cvxsimplex.routes.conic import ConicRoute
from cvxsimplex.routes.doubts import (
    Answer,
    Doubted,
    Doubts,
    is_refuted,
    leading_claim,
    nearest_to_feasible,
    reason_to_go_on,
    salvaged,
    unconfirmed,
)
from cvxsimplex.routes.mixed import MixedRoute, find_mixed_norm
from cvxsimplex.routes.native import NativeRoute, native_route, vector_route
from cvxsimplex.routes.ratio import RatioRoute, is_ratio
from cvxsimplex.routes.rewritten import RewrittenRoute
from cvxsimplex.routes.untouched import UntouchedRoute, is_convex_as_written

_RESOLVED = 1e-3  # of a value, for its gap to show that it is not zero

# The status of an obvious point, by that of the failure which it makes good.
_STATUS_OF_FALLBACK = {Status.USER_LIMIT: Status.USER_LIMIT, Status.NOT_FOUND: Status.INACCURATE}


class Router:
    """Solves one statement, again and again. Between solves only `varying` may change.

    Attributes:
        route: The route that gave the last answer.
    """

    def __init__(self, statement: Statement, options: Options, varying: Parameters = ()) -> None:
        warn_of_real_matrices(statement)
        self._statement = statement
        self.options = options
        self._varying = varying
        self._first_route = _fastest_route(statement, options, varying)
        self.route = self._first_route
        self.check = Check(
            statement, options.tol, lambda point: self.route.typical_points(point), options.gap
        )

    @property
    def is_native(self) -> bool:
        """Whether the first route is, and gave the last answer."""
        return isinstance(self.route, NativeRoute) and self.route is self._first_route

    def forget_solutions(self) -> None:
        """So that the next answer does not depend on earlier ones. The reading is kept."""
        if isinstance(self._first_route, NativeRoute):
            self._first_route.forget_solutions()

    def solve(self, start: Array | None, finish: bool = True) -> Verdict:
        """Without `finish`, duals and proofs may be left out."""
        try:
            verdict = self._first_that_holds(start, finish)
        except NoSolution as failure:
            if failure.status not in _STATUS_OF_FALLBACK:
                raise
            fallback = best_known(self.check, None, start, _STATUS_OF_FALLBACK[failure.status])
            if fallback is None:
                raise
            return fallback
        except MemoryError as error:
            message = "The model does not fit in memory, past the limit that this process has."
            raise InputError(message) from error
        if verdict.solution.status == Status.USER_LIMIT:
            return best_known(self.check, verdict, start, Status.USER_LIMIT) or verdict
        return self._recentred(verdict) if self._may_hide_offsets(verdict) else verdict

    def _first_that_holds(self, start: Array | None, finish: bool) -> Verdict:
        doubts: Doubts = []
        route: Route | None = self._first_route
        while route is not None:
            self.route = route
            answer = self._answer(start, finish, doubts)
            if isinstance(answer, Verdict) and not answer.doubt:
                return answer
            doubts.append(Doubted(route, answer))
            route = self._next_route(answer)
        return self._least_doubtful(doubts)

    def _answer(self, start: Array | None, finish: bool, doubts: Doubts) -> Answer:
        """The current route's checked solution, or a failure that another route may make good."""
        try:
            return self.check.judge(self.route.solve(start, finish))
        except NoSolution as claim:
            if not self._is_final(claim, start, doubts):
                return claim
            self._credit_first_route(claim, doubts)
            raise
        except InputError as error:
            if self.route is self._first_route:
                raise
            return error  # too large, perhaps; an earlier route's doubtful answer may then serve
        except (MemoryError, Warning):
            raise
        except Exception as error:  # whatever went wrong on our side, CVXPY may still solve it
            return error

    def _next_route(self, answer: Answer) -> Route | None:
        """The one after the current route. If the first route declined, later solves skip it."""
        has_declined = isinstance(answer, Declined)
        if self.options.expired and not has_declined:
            return None
        following: Route
        if isinstance(self.route, ColumnsRoute) and has_declined:  # the simplices are coupled
            following = vector_route(self._statement, self.options, self._varying)
        elif isinstance(self.route, NativeRoute | ColumnsRoute):
            following = ConicRoute(self._statement, self.options, reason_to_go_on(answer))
        elif isinstance(self.route, ConicRoute) and is_convex_as_written(self._statement):
            following = UntouchedRoute(self._statement, self.options, reason_to_go_on(answer))
        else:
            return None
        if has_declined and self.route is self._first_route:
            self._first_route = following
        return following

    def _is_final(self, claim: NoSolution, start: Array | None, doubts: Doubts) -> bool:
        """Whether a claim of no solution stands, so that no other route is asked."""
        if claim.status in (Status.USER_LIMIT, Status.DIVERGED):
            return True
        if claim.status == Status.NOT_FOUND:  # of a search; a convex model has no such excuse
            return not is_convex_as_written(self._statement)
        if is_refuted(claim, doubts):
            return False
        if claim.status == Status.INFEASIBLE and self._is_feasible(start):
            return False
        return claim.is_proved or self._has_farkas_proof(claim)

    def _is_feasible(self, start: Array | None) -> bool:
        return start is not None and self.check.at(start).is_witness

    def _has_farkas_proof(self, claim: NoSolution) -> bool:
        if claim.status == Status.UNBOUNDED or claim.certificate is None:
            return False
        assert not isinstance(claim.certificate, Multipliers), "a route gives the statement's duals"
        typical = self.route.typical_points(np.zeros(self._statement.space.size))[0]
        return proves_infeasibility(self._statement, claim.certificate, typical)

    def _credit_first_route(self, claim: NoSolution, doubts: Doubts) -> None:
        """A claim that only confirms the first route's takes that route's name and message."""
        if not doubts:
            return
        first = doubts[0]
        if isinstance(first.answer, NoSolution) and first.answer.status == claim.status:
            self.route = first.route
            claim.message = first.answer.message

    def _least_doubtful(self, doubts: Doubts) -> Verdict:
        """No answer held. Give the nearest to feasible under an honest status, or a failure."""
        nearest = nearest_to_feasible(doubts)
        claim = leading_claim(doubts)
        if nearest is not None:
            self.route = nearest.route
            verdict = salvaged(nearest.answer, self.options.expired, has_claim=claim is not None)
            if verdict is not None:
                return verdict
        if claim is not None:
            self.route = claim.route
            raise unconfirmed(claim.answer)
        error = doubts[-1].answer
        assert isinstance(error, Exception)
        if isinstance(error, Declined):
            raise InputError(f"The problem cannot be solved: {error}.") from None
        raise error

    def _may_hide_offsets(self, verdict: Verdict) -> bool:
        """Whether large numbers that cancel, as in a year or a timestamp, may have blurred it."""
        is_conic = isinstance(self.route, ConicRoute | UntouchedRoute)
        if not is_conic or self.options.solver_options or self.options.expired:
            return False
        is_blurred = verdict.solution.status == Status.INACCURATE or verdict.inspection.is_near_zero
        return is_blurred and is_convex_as_written(self._statement)

    def _recentred(self, old: Verdict) -> Verdict:
        """The answer of the unscaled model around the old point, if that is better."""
        old_route = self.route
        reason = "solved again around an earlier answer"
        self.route = UntouchedRoute(self._statement, self.options, reason, old.solution.point)
        try:
            new = self.check.judge(self.route.solve(None))
        except (NoSolution, cp.SolverError, Declined):
            new = None
        if new is not None and _improves_on(old, new, is_exact=self.route.solver == "HIGHS"):
            return new
        self.route = old_route
        return old


def _fastest_route(statement: Statement, options: Options, varying: Parameters) -> Route:
    if is_ratio(statement):
        return RatioRoute(statement, options, varying, Router)
    if (rewriting := Rewriting.of(statement)) is not None:
        return RewrittenRoute(rewriting, Router(rewriting.statement, options, varying))
    if (mixed_norm := find_mixed_norm(statement)) is not None:
        return MixedRoute(statement, options, mixed_norm)
    if options.solver is not None:
        return ConicRoute(statement, options, "the solver was named")
    try:
        return native_route(statement, options, varying)
    except Declined as reason:
        return ConicRoute(statement, options, str(reason))


def _improves_on(old: Verdict, new: Verdict, is_exact: bool) -> bool:
    """Whether a recentred answer is the better one. An unscaled interior point is not exact."""
    if new.solution.status != Status.OPTIMAL or new.doubt:
        return False
    gain = old.solution.value - new.solution.value
    if old.solution.status == Status.INACCURATE:
        is_no_worse = gain >= 0 or old.violation is not None
        return new.certified or (is_exact and is_no_worse)
    # Near a true zero, a gain only comes from bending a constraint within its tolerance.
    is_resolved = new.solution.gap <= _RESOLVED * abs(new.solution.value)
    return is_resolved and gain > 0 and not new.inspection.is_rounding(new.solution.value)
