"""The options of a solve."""

import math
import time
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from cvxsimplex.core.inputs import as_count, as_number


@dataclass
class Options:
    """See `cvxsimplex.solve` for the meanings. The clock starts when the options are made."""

    solver: str | None = None
    tol: float = 1e-7
    max_iter: int = 1000
    time_limit: float | None = None
    warm_start: bool = False
    starts: int = 1
    seed: int = 0
    n_jobs: int | None = 1
    verbose: bool = False
    deadline: float = math.inf

    def __post_init__(self) -> None:
        self.tol = as_number("tol", self.tol)
        self.max_iter = as_count("max_iter", self.max_iter)
        self.starts = as_count("starts", self.starts)
        self.seed = as_count("seed", self.seed, least=0)
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or self.n_jobs == 0):
            raise ValueError(f"n_jobs must be a count, or -1 for all cores, not {self.n_jobs!r}.")
        if self.time_limit not in (None, math.inf) and self.deadline == math.inf:
            # Wall-clock time, because workers in other processes share the deadline.
            self.deadline = time.time() + as_number("time_limit", self.time_limit, zero_ok=True)

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> "Options":
        known = [option.name for option in fields(cls) if option.name != "deadline"]
        if unknown := sorted(set(keywords) - set(known)):
            raise ValueError(f"Unknown option {unknown[0]!r}; the options are {', '.join(known)}.")
        return cls(**keywords)

    @property
    def time_left(self) -> float:
        return self.deadline - time.time()

    @property
    def expired(self) -> bool:
        return self.time_left <= 0
