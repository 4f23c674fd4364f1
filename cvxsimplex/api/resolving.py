"""Keeping a problem's reading from one solve to the next, while only its Parameters change."""

from dataclasses import dataclass, replace

import cvxpy as cp

from cvxsimplex.core.options import Clock, Options
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.router import Router

_KEPT = "_cvxsimplex_router"  # an attribute of the problem


@dataclass(frozen=True)
class _Kept:
    router: Router | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        """A pickle or a deep copy of the problem reads it anew."""
        return _Kept, ()


def router_for(statement: Statement, options: Options) -> Router:
    """The one that the problem's last solve kept, if it had these options; or else a new one."""
    problem = statement.problem
    router = vars(problem).pop(_KEPT, _Kept()).router
    is_own = router is not None and router.check.statement.problem is problem
    if router is None or not is_own or _settings(router.options) != _settings(options):
        return Router(statement, options, tuple(problem.parameters()))
    router.options.clock.deadline = options.clock.deadline
    if not options.warm_start:
        router.forget_solutions()
    return router


def keep(router: Router, problem: cp.Problem) -> None:
    """After a solve that ended in time. Like CVXPY, it takes constants to stay as they are."""
    if problem.parameters() and router.is_native and not router.options.expired:
        vars(problem)[_KEPT] = _Kept(router)


def _settings(options: Options) -> Options:
    return replace(options, clock=Clock())
