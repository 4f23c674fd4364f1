"""The choice of a route."""

from typing import Any

from cvxsimplex.core.errors import Declined
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import Outcome
from cvxsimplex.modeling.conic.route import ConicRoute
from cvxsimplex.modeling.diagnostics import warn_of_real_matrices
from cvxsimplex.modeling.mixed.route import MixedRoute, find_mixed_norm
from cvxsimplex.modeling.native.route import native_route
from cvxsimplex.modeling.statement import Statement


class Router:
    """Solves natively while the recogniser accounts for everything, and by conic steps otherwise.

    Between solves only the Parameter `varying` may change.
    """

    def __init__(self, statement: Statement, options: Options, varying: Any = None) -> None:
        warn_of_real_matrices(statement)
        self._statement, self._options = statement, options
        self._varying = varying
        self.route: Any = None
        if (atom := find_mixed_norm(statement)) is not None:
            self.route = MixedRoute(statement, options, atom)
        elif options.solver is not None:
            self.route = ConicRoute(statement, options, "the solver was named")

    def solve(self, start: Array | None, finish: bool = True) -> Outcome:
        """Without `finish`, duals and proofs may be left out."""
        try:
            self.route = self.route or native_route(self._statement, self._options, self._varying)
            return self.route.solve(start, finish)
        except Declined as reason:
            if isinstance(self.route, ConicRoute | MixedRoute):
                raise ValueError(f"The problem cannot be solved: {reason}.") from None
            self.route = ConicRoute(self._statement, self._options, str(reason))
        return self.solve(start, finish)
