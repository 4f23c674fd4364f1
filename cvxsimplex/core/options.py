"""The options of a solve."""

import math
import time
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from cvxsimplex.core.errors import InputError, OutOfTime
from cvxsimplex.core.inputs import as_count, as_number

GRACE = 0.5  # seconds past the deadline that a step may use, so that there is a point to return

_OURS = (
    "solver", "tol", "max_iter", "time_limit", "warm_start", "starts", "seed", "n_jobs", "verbose",
    "solver_verbose", "canon_backend",
)  # fmt: skip
# CVXPY's own keywords. Parameters are always put in before compiling, so DPP changes no solve.
_WITHOUT_EFFECT = ("enforce_dpp", "ignore_dpp", "bibtex")
_OTHER_GRAMMARS = ("gp", "qcp", "nlp", "requires_grad")


@dataclass
class Clock:
    """A deadline that copies of the options share, so that one stop reaches them all."""

    deadline: float = math.inf  # wall-clock time, because workers in other processes share it

    def stop(self) -> None:
        self.deadline = -math.inf


@dataclass
class Options:
    """See `cvxsimplex.solve` for the meanings. The clock starts when the options are made."""

    solver: Any = None
    tol: float = 1e-7
    max_iter: int = 1000
    time_limit: float | None = None
    warm_start: bool = False
    starts: int = 1
    seed: int = 0
    n_jobs: int | None = 1
    verbose: bool = False
    solver_verbose: bool = False
    canon_backend: str | None = None
    solver_options: dict[str, Any] = field(default_factory=dict)
    clock: Clock = field(default_factory=Clock)

    def __post_init__(self) -> None:
        self.tol = as_number("tol", self.tol)
        self.max_iter = as_count("max_iter", self.max_iter)
        self.starts = as_count("starts", self.starts)
        self.seed = as_count("seed", self.seed, least=0)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise InputError(f"n_jobs must be a count, or -1 for all cores, not {self.n_jobs!r}.")
        if self.time_limit not in (None, math.inf) and self.clock.deadline == math.inf:
            seconds = as_number("time_limit", self.time_limit, zero_ok=True)
            self.clock.deadline = time.time() + seconds

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> "Options":
        """Keywords that are neither ours nor CVXPY's are for the solver, which must be named."""
        for name in _OTHER_GRAMMARS:
            if keywords.get(name):
                raise InputError(f"{name}=True is a mode of CVXPY's own solve; leave out `method`.")
        known = _OURS + _WITHOUT_EFFECT + _OTHER_GRAMMARS
        others = {name: value for name, value in keywords.items() if name not in known}
        if others and keywords.get("solver") is None:
            raise InputError(
                f"Unknown option {min(others)!r}; the options are {', '.join(_OURS)}. "
                "To pass it to a solver, name that solver."
            )
        ours = {name: value for name, value in keywords.items() if name in _OURS}
        return cls(**ours, solver_options=others)

    @property
    def time_left(self) -> float:
        return self.clock.deadline - time.time()

    @property
    def expired(self) -> bool:
        return self.clock.deadline <= time.time()

    def with_grace(self) -> "Options":
        """For a solve whose result is of no use unless it ends."""
        if self.clock.deadline == math.inf:
            return self
        return replace(self, clock=Clock(self.clock.deadline + GRACE))

    def require_time(self) -> None:
        """For loops that have no point to return until they end."""
        if self.time_left < -GRACE:
            raise OutOfTime
