"""The options of a solve, and its clock."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from cvxsimplex.core.errors import OutOfTime
from cvxsimplex.core.status import Status

GRACE = 0.5  # seconds past the deadline that a step may use, so that there is a point to return
REPORT_INTERVAL = 1.0  # seconds


@dataclass
class Clock:
    """A deadline that copies of the options share, so that one stop reaches them all."""

    deadline: float = math.inf  # wall-clock time, because workers in other processes share it
    first_report: float | None = None
    last_report: float = 0.0

    def stop(self) -> None:
        self.deadline = -math.inf


@dataclass(frozen=True)
class StartBudget:
    """Further starts for a small problem: `coordinates` over its own number, up to `most`."""

    most: int
    coordinates: int


@dataclass(frozen=True)
class Options:
    """See `cvxsimplex.solve` for the meanings."""

    solver: Any = None  # a name, or one of CVXPY's solver objects
    tol: float = 1e-7
    gap: float | None = None
    max_iter: int = 1000
    is_rough: bool = False  # the point is one candidate of many, so gradient steps are rationed
    warm_start: bool = False
    starts: int = 1
    may_add_starts: bool = False
    seed: int = 0
    n_jobs: int | None = 1
    verbose: bool = False
    solver_verbose: bool = False
    canon_backend: str | None = None
    solver_options: Mapping[str, object] = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)

    @property
    def time_left(self) -> float:
        return self.clock.deadline - time.time()

    @property
    def has_deadline(self) -> bool:
        return self.clock.deadline < math.inf

    @property
    def expired(self) -> bool:
        return self.clock.deadline <= time.time()

    def report(self, text: str, *values: object) -> None:
        """Under `verbose`, print ``text % values`` if nothing was reported in the last second."""
        if not self.verbose:
            return
        clock = self.clock
        now = time.time()
        if clock.first_report is None:
            clock.first_report = clock.last_report = now
        if now - clock.last_report >= REPORT_INTERVAL:
            clock.last_report = now
            print(f"{now - clock.first_report:.0f} s: {text % values}", flush=True)

    def n_starts(self, start: object, budget: StartBudget, n_coordinates: int) -> int:
        """`starts`, unless the user gave neither that nor a `start`."""
        if not self.may_add_starts or start is not None:
            return self.starts
        return max(1, min(budget.most, budget.coordinates // max(n_coordinates, 1)))

    def with_grace(self) -> Self:
        """For a solve whose result is of no use unless it ends."""
        if not self.has_deadline:
            return self
        return replace(self, clock=Clock(self.clock.deadline + GRACE))

    def require_time(self) -> None:
        """For loops that have no point to return until they end."""
        if self.time_left < -GRACE:
            raise OutOfTime

    def status(self, has_converged: bool) -> Status:
        """That of an iteration which has stopped. Only the clock makes it the user's limit."""
        if has_converged:
            return Status.OPTIMAL
        return Status.USER_LIMIT if self.expired else Status.INACCURATE
