"""The answers that were not believed, and what they still tell the router."""

from dataclasses import dataclass, replace
from typing import Generic, TypeAlias, TypeVar

from cvxsimplex.check.verdict import Verdict
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.status import Status
from cvxsimplex.routes.base import Route

# A checked solution, a claim that there is none, or any other failure.
Answer: TypeAlias = Verdict | Exception
Kind = TypeVar("Kind", bound=Answer)

_NEARLY_FEASIBLE = 1e-3  # of a constraint's scale; CVXPY calls such a point inaccurate too
_UNPROVED = {Status.INFEASIBLE: Status.NOT_FOUND, Status.UNBOUNDED: Status.DIVERGED}


@dataclass(frozen=True)
class Doubted(Generic[Kind]):
    """An answer that did not hold, and the route that gave it."""

    route: Route
    answer: Kind


Doubts: TypeAlias = list[Doubted[Answer]]  # in the order in which the routes were tried


def reason_to_go_on(answer: Answer) -> str:
    """Why the next route is taken, for its description."""
    if isinstance(answer, Verdict):
        return f"an earlier route was not believed, as {answer.doubt}"
    if isinstance(answer, NoSolution):
        return f"an earlier route found it {answer.status}, without a proof"
    if isinstance(answer, Declined):
        return str(answer)
    return f"an earlier route failed with {type(answer).__name__}: {answer}"


def is_refuted(claim: NoSolution, doubts: Doubts) -> bool:
    """Whether an earlier route showed a feasible point, which "infeasible" cannot overrule."""
    if claim.status != Status.INFEASIBLE:
        return False
    return any(_shows_feasible_point(doubted.answer) for doubted in doubts)


def _shows_feasible_point(answer: Answer) -> bool:
    if isinstance(answer, Verdict):
        return answer.violation is None
    return isinstance(answer, NoSolution) and answer.is_unbounded


def nearest_to_feasible(doubts: Doubts) -> Doubted[Verdict] | None:
    verdicts = _of_kind(Verdict, doubts)
    return min(verdicts, key=lambda doubted: _violation_share(doubted.answer), default=None)


def leading_claim(doubts: Doubts) -> Doubted[NoSolution] | None:
    """The first claim of no minimum; failing that, the first claim of no point."""
    claims = _of_kind(NoSolution, doubts)
    return min(claims, key=lambda doubted: doubted.answer.value, default=None)


def _of_kind(kind: type[Kind], doubts: Doubts) -> list[Doubted[Kind]]:
    return [
        Doubted(doubted.route, doubted.answer)
        for doubted in doubts
        if isinstance(doubted.answer, kind)
    ]


def salvaged(verdict: Verdict, has_expired: bool, has_claim: bool) -> Verdict | None:
    """A doubted solution under an honest status, or None if a route's claim is to stand instead.

    The point must be feasible, unless there was time to finish and no route claimed otherwise.

    Raises:
        NoSolution: If the point is too far from feasible, and no claim is to stand.
    """
    is_late = has_expired or verdict.solution.status == Status.USER_LIMIT
    allowed_share = 0.0 if is_late or has_claim else _NEARLY_FEASIBLE
    if _violation_share(verdict) <= allowed_share:
        status = Status.USER_LIMIT if is_late else Status.INACCURATE
        return replace(verdict, solution=replace(verdict.solution, status=status))
    if has_claim and not is_late:
        return None
    status = Status.USER_LIMIT if is_late else Status.NOT_FOUND
    raise NoSolution(status, f"No feasible point was found: {verdict.doubt}.")


def unconfirmed(claim: NoSolution) -> NoSolution:
    """The claim under CVXPY's inaccurate status."""
    status = _UNPROVED.get(claim.status, claim.status)
    return NoSolution(status, f"{claim.message} That could not be confirmed.")


def _violation_share(verdict: Verdict) -> float:
    return 0.0 if verdict.violation is None else verdict.violation.share
