"""A compiled problem as matrices, and the lower bound that a solver's duals give for it."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Matrix
from cvxsimplex.expressions import internals as cx
from cvxsimplex.solvers import highs

_RADIUS = 3  # times the point's largest entry: how far, in ℓ₁, the true minimiser is allowed for


@dataclass(frozen=True)
class ConeProgram:
    """min ½ xᵀPx + q · x + offset with b − Ax in cones: zeros, then nonnegatives, then others."""

    P: Matrix | None
    q: Array
    offset: float
    A: Matrix
    b: Array
    source: Any  # CVXPY's own object, for its cones and its integer entries

    @classmethod
    def of(cls, data: dict[str, Any]) -> "ConeProgram":
        source = data["param_prob"]
        *P, q, offset, A, b = source.apply_parameters(quad_obj=source.has_quad_obj)
        A, b = -sp.csc_array(A), np.atleast_1d(b)
        if not source.formatted:  # for a QP solver, equalities have the other sign
            signs = np.where(np.arange(b.size) < source.cone_dims.zero, -1.0, 1.0)
            A, b = sp.csc_array(sp.diags_array(signs) @ A), signs * b
        return cls(P[0] if P else None, q, np.asarray(offset).item(), A, b, source)

    def lower_bound(self, solution: cx.Solution, more_q: Array | float = 0.0) -> float | None:
        """The dual objective, less what the dual residual r = Px + q + Aᵀz can hide.

        For any z in the dual cone, the minimum is at least −½ xᵀPx − b · z + r · x*.
        """
        duals = [(solution.dual_vars or {}).get(own.id) for own in self.source.constraints]
        if not solution.primal_vars or any(dual is None for dual in duals):
            return None
        x = np.ravel(next(iter(solution.primal_vars.values())))
        z = np.concatenate([np.empty(0), *map(np.ravel, duals)])
        if z.size != self.b.size:
            return None
        dims = self.source.cone_dims
        signed = slice(dims.zero, dims.zero + dims.nonneg)
        z[signed] = z[signed].clip(0)
        z[np.isinf(self.b)] = 0.0
        curvature = 0 * x if self.P is None else self.P @ x
        residual = curvature + self.q + more_q + z @ self.A
        dual_value = -x @ curvature / 2 - self.b[z != 0] @ z[z != 0] + self.offset
        hidden = np.abs(residual).max() * _RADIUS * max(1.0, np.abs(x).max())
        return float(dual_value + residual @ x - hidden)

    def columns_of(self, variable: cp.Variable) -> Indices:
        """Where a variable without attributes is in x."""
        return self.source.var_id_to_col[variable.id] + np.arange(variable.size)

    def has_false_constant_row(self) -> bool:
        """Whether some linear row has no coefficient, and a limit that zero does not meet."""
        dims = self.source.cone_dims
        limits = np.append(np.abs(self.b[: dims.zero]), -self.b[dims.zero :][: dims.nonneg])
        is_empty = (abs(self.A) @ np.ones(self.q.size))[: limits.size] == 0
        return bool((is_empty & (limits > highs.TOLERANCES["primal_feasibility_tolerance"])).any())

    def for_highs(self) -> highs.Programme:
        x, is_equality = self.source.x, np.arange(self.b.size) < self.source.cone_dims.zero
        is_boolean, is_integer = (cx.discrete_entries(x, kind) for kind in ("boolean", "integer"))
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
