"""The keywords of a solve, as checked `Options`."""

import math
import time
from numbers import Integral
from typing import Any

from cvxsimplex.core.errors import InputError
from cvxsimplex.core.options import Clock, Options
from cvxsimplex.inputs.numbers import as_count, as_number

_OUR_KEYWORDS = (
    "solver", "tol", "gap", "max_iter", "time_limit", "warm_start", "starts", "seed", "n_jobs",
    "verbose", "solver_verbose", "canon_backend",
)  # fmt: skip
# CVXPY's own keywords. Parameters are always put in before compiling, so DPP changes no solve.
_WITHOUT_EFFECT = ("enforce_dpp", "ignore_dpp", "bibtex")
_OTHER_GRAMMARS = ("gp", "qcp", "nlp", "requires_grad")


def read_options(
    solver: Any = None,
    *,
    tol: float = Options.tol,
    gap: float | None = None,
    max_iter: int = Options.max_iter,
    time_limit: float | None = None,
    warm_start: bool = False,
    starts: int | None = None,
    seed: int = Options.seed,
    n_jobs: int | None = Options.n_jobs,
    verbose: bool = False,
    solver_verbose: bool = False,
    canon_backend: str | None = None,
    **others: object,
) -> Options:
    """The clock starts here. Keywords that are neither ours nor CVXPY's are for the solver."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a count, or -1 for all cores, not {n_jobs!r}.")
    return Options(
        solver=solver,
        solver_options=_for_the_solver(others, solver),
        tol=as_number("tol", tol),
        gap=None if gap is None else as_number("gap", gap, zero_ok=True),
        max_iter=as_count("max_iter", max_iter),
        warm_start=warm_start,
        starts=1 if starts is None else as_count("starts", starts),
        seed=as_count("seed", seed, least=0),
        n_jobs=n_jobs,
        verbose=verbose,
        solver_verbose=solver_verbose,
        canon_backend=canon_backend,
        clock=_clock(time_limit),
    )


def _for_the_solver(keywords: dict[str, object], solver: object) -> dict[str, object]:
    for name in _OTHER_GRAMMARS:
        if keywords.get(name):
            raise InputError(f"{name}=True is a mode of CVXPY's own solve; leave out `method`.")
    of_cvxpy = _WITHOUT_EFFECT + _OTHER_GRAMMARS
    unknown = {name: value for name, value in keywords.items() if name not in of_cvxpy}
    if unknown and solver is None:
        raise InputError(
            f"Unknown option {min(unknown)!r}; the options are {', '.join(_OUR_KEYWORDS)}. "
            "To pass it to a solver, name that solver."
        )
    return unknown


def _clock(time_limit: float | None) -> Clock:
    if time_limit in (None, math.inf):
        return Clock()
    return Clock(time.time() + as_number("time_limit", time_limit, zero_ok=True))
