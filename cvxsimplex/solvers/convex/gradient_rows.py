"""The gradient H x + c of a quadratic risk as linear rows, of which only a few are ever formed."""

from functools import cached_property, partial

import numpy as np
from scipy.optimize import linprog

from cvxsimplex.core.arrays import Array, Indices, dense
from cvxsimplex.core.domains import Domain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import LeastSquares, Quadratic
from cvxsimplex.runtime.interrupt import interruptibly
from cvxsimplex.solvers.qp import hessian
from cvxsimplex.solvers.qp.active_set import ActiveSet

_ROUNDING = 1e-13  # of the terms that the gradient sums, or of the largest eigenvalue
_NEARLY_ZERO = 1e3  # times that rounding: a gradient that the active set cannot tell from zero
_ROW_TOLERANCE = 1e-10  # of the radius
_ROW_ROUNDING = 10  # times the gradient's rounding, by which a row may be passed too
_LEAST_NEW_ROWS = 20  # to add in one round, if so many are violated
_ZERO_SINGULAR_VALUE = 1e-10  # of the largest
_LP_TOLERANCE = 1e-9  # of the radius at the risk's minimiser


class GradientRows:
    """The rows of one risk on one simplex.

    Attributes:
        fit: The minimiser of the risk on the simplex.
        rounding: The error of an entry of the gradient there.
    """

    def __init__(self, risk: Quadratic, domain: Domain, options: Options) -> None:
        self._risk = risk
        self._domain = domain
        self._options = options
        self.fit, _ = ActiveSet(Problem(risk, domain)).minimize(risk.linear, options.with_grace())
        options.require_time()
        self._offsets = risk.gradient(np.zeros(domain.dim))
        self._hessian = hessian.CachedRows(risk, domain.dim)
        norms = np.sqrt(self._hessian.diagonal)
        self.rounding = _ROUNDING * (np.abs(self._offsets).max() + norms.max() * (norms @ self.fit))

    def radius_at(self, x: Array) -> float:
        return float(np.abs(self._risk.gradient(x)).max())

    @property
    def can_vanish(self) -> bool:
        """Whether the gradient is zero somewhere on the simplex."""
        return bool(self.radius_at(self.fit) <= _NEARLY_ZERO * self.rounding)

    def hessian_times(self, x: Array) -> Array:
        return self._risk.gradient(x) - self._offsets

    def take(self, chosen: Indices) -> tuple[Array, Array]:
        """The gradient's entries `chosen`, as rows and offsets."""
        return self._hessian.rows(chosen), self._offsets[chosen]

    def violated(self, x: Array, radius: float, chosen: Indices) -> Indices:
        """The worst few of the entries that pass the radius, and are not yet `chosen`."""
        allowed = radius * (1 + _ROW_TOLERANCE) + _ROW_ROUNDING * self.rounding
        excess = np.abs(self._risk.gradient(x)) - allowed
        excess[chosen] = 0.0
        worst = np.argsort(-excess)[: max(_LEAST_NEW_ROWS, chosen.size // 2)]
        return worst[excess[worst] > 0]

    @cached_property
    def range_of_hessian(self) -> tuple[Array, Array]:
        """The Hessian's eigenvectors of nonzero curvature, as rows, and their eigenvalues."""
        squares = [(w, t) for w, t in self._risk.terms if isinstance(t, LeastSquares) and w > 0]
        is_wide = 0 < hessian.largest_rank(self._risk) < self._domain.dim
        if is_wide and len(squares) == len(self._risk.terms):
            root = np.vstack([np.sqrt(2 * w) * dense(term.design.matrix) for w, term in squares])
            _, singular_values, rows = np.linalg.svd(root, full_matrices=False)
            kept = singular_values > _ZERO_SINGULAR_VALUE * singular_values.max()
            return rows[kept], singular_values[kept] ** 2
        eigenvalues, eigenvectors = np.linalg.eigh(hessian.whole(self._risk, self._domain.dim))
        kept = eigenvalues > _ROUNDING * eigenvalues.max()
        return eigenvectors.T[kept], eigenvalues[kept]

    @cached_property
    def least_radius(self) -> tuple[float, Array]:
        """min ‖H x + c‖∞ over the simplex, and the multipliers of its rows, of unit ℓ₁ norm."""
        if self.can_vanish:
            return 0.0, np.zeros(self._domain.dim)
        chosen = np.flatnonzero(self.fit)
        violated = self.violated(self.fit, 0.0, chosen)
        while True:
            chosen = np.append(chosen, violated)
            x, radius, multipliers = self._least_radius_of(chosen)
            if not (violated := self.violated(x, radius, chosen)).size:
                ball = np.bincount(chosen, multipliers, self._domain.dim)
                return self.radius_at(x), ball / (np.abs(ball).sum() or 1.0)

    def _least_radius_of(self, chosen: Indices) -> tuple[Array, float, Array]:
        """Solve min t subject to −t ≤ rows @ x + offsets ≤ t, in units that make x and t near 1."""
        total = self._domain.total
        unit = self.radius_at(self.fit)
        rows, offsets = self.take(chosen)
        rows = (total * rows + offsets[:, None]) / unit  # on the simplex, offsets are linear too
        cost = np.append(np.zeros(self._domain.dim), 1.0)
        call = partial(
            linprog,
            cost,
            A_ub=np.column_stack([np.vstack([rows, -rows]), np.full(2 * chosen.size, -1.0)]),
            b_ub=np.zeros(2 * chosen.size),
            A_eq=[1 - cost],
            b_eq=[1.0],
            options={
                "presolve": False,  # it finds nothing in dense rows
                "primal_feasibility_tolerance": _LP_TOLERANCE,
                "dual_feasibility_tolerance": _LP_TOLERANCE,
            },
        )
        found = interruptibly(call, self._options)
        if found.x is None or not found.success:
            raise Declined(f"the least radius of the Dantzig set was not found: {found.message}")
        weights = found.x[:-1].clip(0)
        of_upper, of_lower = np.split(-found.ineqlin.marginals, 2)
        return total * weights / weights.sum(), unit * found.x[-1], of_upper - of_lower
