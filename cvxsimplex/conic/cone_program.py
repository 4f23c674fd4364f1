"""A compiled problem as matrices, and the lower bound that a solver's duals give for it."""

from dataclasses import dataclass
from typing import Any, Self

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic.compiled import ProblemData
from cvxsimplex.core.arrays import Array, Coefficients, Indices, Matrix
from cvxsimplex.expressions import internals as cx
from cvxsimplex.solvers import highs

_RADIUS = 3  # times the point's largest entry: how far, in ℓ₁, the true minimiser is allowed for
_ROW_TOLERANCE = highs.TOLERANCES["primal_feasibility_tolerance"]


@dataclass(frozen=True)
class ConeProgram:
    """min ½ xᵀPx + q · x + offset with b − Ax in cones: zeros, then nonnegatives, then others."""

    P: Matrix | None
    q: Array
    offset: float
    A: sp.csc_array
    b: Array
    source: Any  # CVXPY's object, for its cones and its integer entries

    @classmethod
    def of(cls, data: ProblemData) -> Self:
        source = data["param_prob"]
        *quadratic, q, offset, minus_A, b = source.apply_parameters(quad_obj=source.has_quad_obj)
        P = quadratic[0] if quadratic else None
        A = -sp.csc_array(minus_A)
        b = np.atleast_1d(b)
        if not source.formatted:  # for a QP solver, equalities have the other sign
            signs = np.where(np.arange(b.size) < source.cone_dims.zero, -1.0, 1.0)
            A = sp.csc_array(sp.diags_array(signs) @ A)
            b = signs * b
        return cls(P, q, np.asarray(offset).item(), A, b, source)

    def lower_bound(self, solution: cx.Solution, added_to_q: Coefficients = 0.0) -> float | None:
        """The dual objective, less what the dual residual r = Px + q + Aᵀz can hide.

        For any z in the dual cone, the minimum is at least −½ xᵀPx − b · z + offset + r · x*.
        The minimiser x* is not known, so r · x* is bounded by r · x − ‖r‖∞ ‖x* − x‖₁.
        """
        z = self._dual_point(solution)
        if z is None:
            return None
        x = np.ravel(next(iter(solution.primal_vars.values())))
        Px = 0 * x if self.P is None else self.P @ x
        residual = Px + self.q + added_to_q + z @ self.A
        is_used = z != 0  # the other rows may have infinite limits
        dual_value = -x @ Px / 2 - self.b[is_used] @ z[is_used] + self.offset
        hidden = np.abs(residual).max() * _RADIUS * max(1.0, np.abs(x).max())
        return float(dual_value + residual @ x - hidden)

    def columns_of(self, variable: cp.Variable) -> Indices:
        """Where a variable without attributes is in x."""
        return self.source.var_id_to_col[variable.id] + np.arange(variable.size)

    def has_false_constant_row(self) -> bool:
        """Whether some linear row has no coefficient, and a limit that zero does not meet."""
        violations = np.append(np.abs(self.b[self._equalities]), -self.b[self._inequalities])
        row_norms = abs(self.A) @ np.ones(self.q.size)
        is_empty = row_norms[: violations.size] == 0
        return bool((is_empty & (violations > _ROW_TOLERANCE)).any())

    def for_highs(self) -> highs.Programme:
        is_equality = np.arange(self.b.size) < self._equalities.stop
        is_boolean = cx.discrete_entries(self.source.x, "boolean")
        is_integer = cx.discrete_entries(self.source.x, "integer")
        return highs.Programme(
            cost=self.q,
            rows=self.A,
            row_lower=np.where(is_equality, self.b, -np.inf),
            row_upper=self.b,
            lower=np.where(is_boolean, 0.0, -np.inf),
            upper=np.where(is_boolean, 1.0, np.inf),
            is_integer=is_boolean | is_integer,
            hessian=self.P,
        )

    @property
    def _equalities(self) -> slice:
        return slice(0, self.source.cone_dims.zero)

    @property
    def _inequalities(self) -> slice:
        dims = self.source.cone_dims
        return slice(dims.zero, dims.zero + dims.nonneg)

    def _dual_point(self, solution: cx.Solution) -> Array | None:
        """z, with the right signs on the linear rows; None if the solver left anything out."""
        if not solution.primal_vars:
            return None
        duals = solution.dual_vars or {}
        parts = [np.empty(0)]
        for constraint in self.source.constraints:
            dual = duals.get(constraint.id)
            if dual is None:
                return None
            parts.append(np.ravel(dual))
        z = np.concatenate(parts)
        if z.size != self.b.size:
            return None
        z[self._inequalities] = z[self._inequalities].clip(0)
        z[np.isinf(self.b)] = 0.0
        return z
