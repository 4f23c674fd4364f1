"""The choice of a route, and of the next one when the check does not believe an answer."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.check.farkas import proves_infeasibility
from cvxsimplex.check.verdict import Check, Verdict
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined, InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.model.diagnostics import warn_of_real_matrices
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Route
from cvxsimplex.routes.columns import ColumnsRoute
from cvxsimplex.routes.conic import ConicRoute
from cvxsimplex.routes.limits import obvious_points
from cvxsimplex.routes.mixed import MixedRoute, find_mixed_norm
from cvxsimplex.routes.native import NativeRoute, native_route
from cvxsimplex.routes.untouched import UntouchedRoute, is_convex_as_written

_NEARLY_FEASIBLE = 1e-3  # of a constraint's scale; CVXPY calls such a point inaccurate too
_RESOLVED = 1e-3  # of a value, for its gap to show that it is not zero
_UNPROVED = {Status.INFEASIBLE: Status.NOT_FOUND, Status.UNBOUNDED: Status.DIVERGED}


Doubted = list[tuple[Route, Verdict | Exception]]


class Router:
    """Tries the native route, conic steps, and last the untouched model, until an answer holds.

    Between solves only the Parameter `varying` may change.

    Attributes:
        route: The route that gave the last answer.
    """

    route: Route

    def __init__(self, statement: Statement, options: Options, varying: Any = None) -> None:
        warn_of_real_matrices(statement)
        self._statement, self._options = statement, options
        if (atom := find_mixed_norm(statement)) is not None:
            self.route = MixedRoute(statement, options, atom)
        elif options.solver is not None:
            self.route = ConicRoute(statement, options, "the solver was named")
        else:
            try:
                self.route = native_route(statement, options, varying)
            except Declined as reason:
                self.route = ConicRoute(statement, options, str(reason))
        self._first: Route = self.route
        self.check = Check(statement, options.tol, lambda own: self.route.typical_points(own))

    def solve(self, start: Array | None, finish: bool = True) -> Verdict:
        """Without `finish`, duals and proofs may be left out."""
        try:
            verdict = self._first_that_holds(start, finish)
        except NoSolution as failure:
            if failure.status not in (Status.USER_LIMIT, Status.NOT_FOUND):
                raise
            return self._best_known(None, start, failure)
        except MemoryError as error:
            message = "The model does not fit in memory, past the limit that this process has."
            raise InputError(message) from error
        if verdict.solution.status == Status.USER_LIMIT:
            return self._best_known(verdict, start, NoSolution(Status.USER_LIMIT))
        return self._recentred(verdict) if self._may_hide_offsets(verdict) else verdict

    def _may_hide_offsets(self, verdict: Verdict) -> bool:
        """Whether large numbers that cancel, as in a year or a timestamp, may have blurred it."""
        options = self._options
        is_conic = isinstance(self.route, ConicRoute | UntouchedRoute)
        if not is_conic or options.solver_options or options.expired:
            return False
        is_blurred = verdict.solution.status == Status.INACCURATE or verdict.inspection.is_near_zero
        return is_blurred and is_convex_as_written(self._statement)

    def _recentred(self, old: Verdict) -> Verdict:
        """The answer of the unscaled model around the old point, if that is better."""
        earlier, reason = self.route, "solved again around an earlier answer"
        self.route = route = UntouchedRoute(
            self._statement, self._options, reason, old.solution.point
        )
        try:
            new = self.check.judge(self.route.solve(None))
        except (NoSolution, cp.SolverError, Declined):
            new = old
        gain = old.solution.value - new.solution.value
        if old.solution.status == Status.INACCURATE:
            is_exact = route.solver == "HIGHS"  # an unscaled interior point needs its proof
            is_better = new.certified or is_exact and (gain >= 0 or old.violation is not None)
        else:
            # Near a true zero, a gain only comes from bending a constraint within its tolerance.
            value, bound = new.solution.value, new.solution.lower_bound
            is_resolved = value - bound <= _RESOLVED * abs(value)
            is_better = is_resolved and gain > 0 and not new.inspection.is_rounding(value)
        if is_better and new.solution.status == Status.OPTIMAL and not new.doubt:
            return new
        self.route = earlier
        return old

    def _first_that_holds(self, start: Array | None, finish: bool) -> Verdict:
        doubted: Doubted = []
        route: Route | None = self._first
        while route is not None:
            self.route = route
            try:
                answer = self._answer(route, start, finish, doubted)
            except NoSolution as claim:
                self._credit_first_claim(claim, doubted)
                raise
            if isinstance(answer, Verdict) and not answer.doubt:
                return answer
            reason = _reason(answer)
            following = (
                None
                if self._options.expired and not isinstance(answer, Declined)
                else self._after(route, reason)
            )
            if isinstance(answer, Declined) and following is not None and route is self._first:
                self._first = following
            doubted.append((route, answer))
            route = following
        return self._least_doubtful(doubted)

    def _answer(
        self, route: Route, start: Array | None, finish: bool, doubted: Doubted
    ) -> Verdict | Exception:
        """The route's checked solution, or a failure that another route may make good."""
        try:
            return self.check.judge(route.solve(start, finish), certify=finish)
        except NoSolution as claim:
            if (
                claim.status == Status.USER_LIMIT
                or not _is_denied(claim, doubted)
                and self._stands(claim, start)
            ):
                raise
            return claim
        except (InputError, MemoryError, Warning) as error:
            if route is self._first or not isinstance(error, InputError):
                raise
            return error  # too large, perhaps; an earlier route's doubtful answer may then serve
        except Exception as error:  # whatever went wrong on our side, CVXPY may still solve it
            return error

    def _credit_first_claim(self, claim: NoSolution, doubted: Doubted) -> None:
        """A claim that was only confirmed keeps its own route, and the cause that this gave."""
        for route, earlier in doubted[:1]:
            if isinstance(earlier, NoSolution) and earlier.status == claim.status:
                self.route, claim.message = route, earlier.message

    def _stands(self, claim: NoSolution, start: Array | None) -> bool:
        if claim.status == Status.NOT_FOUND:  # of a search; a convex model has no such excuse
            return not is_convex_as_written(self._statement)
        if claim.status == Status.DIVERGED:
            return True
        if (
            claim.status == Status.INFEASIBLE
            and start is not None
            and self.check.at(start).is_witness
        ):
            return False
        if claim.is_proved or claim.status == Status.UNBOUNDED or claim.certificate is None:
            return claim.is_proved
        typical = self.route.typical_points(np.zeros(self._statement.space.size))[0]
        return proves_infeasibility(self._statement, claim.certificate, typical)

    def _after(self, route: Route, reason: str) -> Route | None:
        if isinstance(route, NativeRoute | ColumnsRoute):
            return ConicRoute(self._statement, self._options, reason)
        if isinstance(route, ConicRoute) and is_convex_as_written(self._statement):
            return UntouchedRoute(self._statement, self._options, reason)
        return None

    def _least_doubtful(self, doubted: Doubted) -> Verdict:
        """No answer held. Give the nearest to feasible under an honest status, or a failure."""
        points = [(route, own) for route, own in doubted if isinstance(own, Verdict)]
        claims = [(route, own) for route, own in doubted if isinstance(own, NoSolution)]
        if points:
            self.route, best = min(points, key=lambda pair: _miss(pair[1]))
            is_late = self._options.expired or best.solution.status == Status.USER_LIMIT
            allowed = 0.0 if is_late or claims else _NEARLY_FEASIBLE
            if _miss(best) <= allowed:
                return replace(
                    best,
                    solution=replace(
                        best.solution, status=Status.USER_LIMIT if is_late else Status.INACCURATE
                    ),
                )
            if is_late or not claims:
                status = Status.USER_LIMIT if is_late else Status.NOT_FOUND
                raise NoSolution(status, f"No feasible point was found: {best.doubt}.")
        if claims:
            self.route, claim = min(claims, key=lambda pair: pair[1].value)
            message = f"{claim.message} That could not be confirmed."
            raise NoSolution(_UNPROVED.get(claim.status, claim.status), message)
        error = doubted[-1][1]
        assert isinstance(error, Exception)
        if isinstance(error, Declined):
            raise InputError(f"The problem cannot be solved: {error}.") from None
        raise error

    def _best_known(
        self, verdict: Verdict | None, start: Array | None, failure: NoSolution
    ) -> Verdict:
        """The best of a route's unfinished answer, the start and the obvious points."""
        status = Status.USER_LIMIT if failure.status == Status.USER_LIMIT else Status.INACCURATE
        for inspection in map(self.check.at, obvious_points(self._statement, start)):
            is_better = verdict is None or inspection.value < verdict.solution.value
            if is_better and inspection.is_witness:
                solution = Solution(inspection.point, inspection.value, status)
                if verdict is not None:
                    history = [*verdict.solution.history, inspection.value]
                    solution = replace(solution, history=history).bounded_by(verdict.solution)
                verdict = inspection.judge(solution)
        if verdict is None:
            raise failure
        return verdict


def _is_denied(claim: NoSolution, doubted: Doubted) -> bool:
    """Whether an earlier route showed a feasible point, which "infeasible" cannot overrule."""
    has_point = (
        answer.violation is None if isinstance(answer, Verdict) else getattr(answer, "value", 0) < 0
        for _, answer in doubted
    )
    return claim.status == Status.INFEASIBLE and any(has_point)


def _reason(answer: Verdict | Exception) -> str:
    if isinstance(answer, Verdict):
        return f"an earlier route was not believed, as {answer.doubt}"
    if isinstance(answer, NoSolution):
        return f"an earlier route found it {answer.status}, without a proof"
    if isinstance(answer, Declined):
        return str(answer)
    return f"an earlier route failed with {type(answer).__name__}: {answer}"


def _miss(verdict: Verdict) -> float:
    return 0.0 if verdict.violation is None else verdict.violation.share
