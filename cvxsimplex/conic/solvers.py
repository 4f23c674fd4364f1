"""Which conic solver takes a problem, with which settings, and whether the problem fits."""

import copy
from typing import Any

import cvxpy as cp
import scipy.sparse as sp

from cvxsimplex.core.errors import InputError
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.options import GRACE, Options
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.inputs.numbers import as_choice
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.highs import TOLERANCES as HIGHS_TOLERANCES

Settings = dict[str, Any]


class SolverUnavailable(cp.SolverError, InputError):
    """The solver that was named cannot be used here."""


def _clarabel(aim: float, accept: float) -> Settings:
    names = ("tol_gap_abs", "tol_gap_rel", "tol_feas")
    return {**dict.fromkeys(names, aim), **{f"reduced_{name}": accept for name in names}}


def _first_order(eps: float) -> Settings:
    return {"eps_abs": eps, "eps_rel": eps}


# For each solver: settings to try in turn, each with about the accuracy that it gives. That figure
# tells a descent which gains are noise; no bound or certificate rests on it.
_ATTEMPTS: dict[str, list[tuple[float, Settings]]] = {
    "CLARABEL": [
        (1e-10, _clarabel(1e-11, 1e-8)),
        (1e-7, _clarabel(1e-8, 1e-6)),
        (1e-5, _clarabel(1e-6, 1e-4)),
    ],
    "SCS": [(1e-8, {**_first_order(1e-9), "max_iters": 10_000}), (1e-5, _first_order(1e-6))],
    "OSQP": [(1e-8, _first_order(1e-9)), (1e-5, {"max_iter": 100_000})],
    "HIGHS": [(1e-9, {**HIGHS_TOLERANCES, "qp_regularization_value": 1e-12}), (1e-6, {})],
    # Under the tighter tolerance SCIP can branch on a cone without end, hence the limit on nodes.
    "SCIP": [(1e-7, {"numerics/feastol": 1e-7, "limits/totalnodes": 2000}), (1e-6, {})],
}
_AS_THEY_COME: list[tuple[float, Settings]] = [(1e-8, {})]
# Where each solver takes its limit in seconds: a keyword, or a key in the dictionary under one.
_TIME_LIMITS = {
    "CLARABEL": ["time_limit"],
    "SCS": ["time_limit_secs"],
    "OSQP": ["time_limit"],
    "HIGHS": ["time_limit"],
    "SCIP": ["limits/time"],
    "SCIPY": ["scipy_options", "time_limit"],
    "MOSEK": ["mosek_params", "MSK_DPAR_OPTIMIZER_MAX_TIME"],
    "GUROBI": ["TimeLimit"],
}
_LONGEST_LIMIT = 1e9  # seconds; some solvers refuse more
_GAP_SHARE = 0.3  # of `tol`, for an integer solver's gap: its objective lacks our constants

_MAX_INTERIOR_POINT_DIM = 64  # Clarabel's memory grows with the fourth power of a PSD cone's side
_SINGLE_CONES = (cp.PSD, cp.lambda_max, cp.tr_inv)
_DOUBLE_CONES = (cp.normNuc, cp.sigma_max, cp.log_det)

# Peak bytes from compiling to solving, measured with CVXPY 1.10, Clarabel and SCS.
_BYTES_PER_ENTRY = 400  # of a variable, and of a nonlinear atom's argument
_BYTES_PER_COEFFICIENT = 300
_BYTES_PER_CONE_ENTRY = 2500
_BYTES_PER_DENSE_BLOCK_ENTRY = 56  # an interior-point method squares a cone's triangle


def choose_solver(name: Any, statement: Statement) -> Any:
    """Never None: left to itself, CVXPY would pick an installed MOSEK without a licence."""
    if isinstance(name, cx.Solver):
        return name
    has_finite_set = any(isinstance(own, cp.FiniteSet) for own in statement.constraints)
    if name is not None:
        try:
            name = as_choice("solver", name, cx.INSTALLED_SOLVERS)
        except ValueError as error:
            message = f"The solver {name} is not installed. Install it, or leave it out: {error}"
            raise SolverUnavailable(message) from None
        if has_finite_set and name not in cx.INSTALLED_MI_SOLVERS:  # CVXPY would relax the set
            raise SolverUnavailable(f"FiniteSet needs a mixed-integer solver, and {name} is not.")
        return name
    if has_finite_set or statement.problem.is_mixed_integer():
        is_curved = not is_piecewise_linear(statement)
        return "SCIP" if is_curved and "SCIP" in cx.INSTALLED_SOLVERS else "HIGHS"
    side = largest_cone([statement.objective, *statement.constraints])
    return "SCS" if side > _MAX_INTERIOR_POINT_DIM else "CLARABEL"


def is_piecewise_linear(statement: Statement) -> bool:
    rows = [oriented(own) for own in statement.constraints if not isinstance(own, cp.FiniteSet)]
    return statement.objective.is_pwl() and all(own and own[0].is_pwl() for own in rows)


def name_of(solver: Any) -> str:
    return solver if isinstance(solver, str) else solver.name()


def attempts(name: str) -> list[tuple[float, Settings]]:
    return list(_ATTEMPTS.get(name, _AS_THEY_COME))


def completed(name: str, attempt: Settings, options: Options) -> Settings:
    """The attempt's settings, then the user's own over them, and the time that is left."""
    settings = dict(attempt)
    if name == "CLARABEL":
        settings["max_threads"] = 1  # its pool of threads would hang a process forked later
    if name == "OSQP":  # by default it calls a problem infeasible that is only nearly so
        settings |= {"eps_prim_inf": 1e-8, "eps_dual_inf": 1e-8}
    if name == "HIGHS":
        settings |= {"mip_rel_gap": _GAP_SHARE * options.tol, "mip_abs_gap": 0.0}
    if name == "SCIP":
        settings["limits/gap"] = _GAP_SHARE * options.tol
    if name == "SCIPY":
        settings["scipy_options"] = {"mip_rel_gap": _GAP_SHARE * options.tol}
    settings |= copy.deepcopy(dict(options.solver_options))  # CVXPY takes nested ones apart
    if options.has_deadline and name in _TIME_LIMITS:
        seconds = min(max(options.time_left, GRACE), _LONGEST_LIMIT)
        *outer, key = _TIME_LIMITS[name]
        holder = settings.setdefault(outer[0], {}) if outer else settings
        holder[key] = min(seconds, holder.get(key, seconds))
    return settings


def _cone_sides(roots: list[Any]) -> list[int]:
    """The sides of the real semidefinite cones that a solver will be given."""
    sides = []
    for node in nodes(roots):
        if isinstance(node, _DOUBLE_CONES + _SINGLE_CONES) and not node.args[0].is_constant():
            shape, is_double = node.args[0].shape, isinstance(node, _DOUBLE_CONES)
            sides.append(sum(shape[-1 - is_double :]) * (1 + node.args[0].is_complex()))
    return sides


def largest_cone(roots: list[Any]) -> int:
    return max(_cone_sides(roots), default=0)


def require_conic_memory(statement: Statement, solver: Any) -> None:
    """Refuse before compiling: a solver that runs out of memory ends the whole process."""
    roots = [statement.objective, *statement.constraints]
    n_bytes = float(_BYTES_PER_ENTRY * statement.space.size)
    for node in {id(node): node for node in nodes(roots)}.values():
        if type(node) is cx.MulExpression and not node.is_constant():
            n_bytes += _BYTES_PER_COEFFICIENT * _coefficients(node)
        elif isinstance(node, cx.Atom) and not node.is_atom_affine() and not node.is_constant():
            n_bytes += _BYTES_PER_ENTRY * node.args[0].size
    for side in _cone_sides(roots):
        n_bytes += _BYTES_PER_CONE_ENTRY * side**2
        if solver == "CLARABEL":
            n_bytes += _BYTES_PER_DENSE_BLOCK_ENTRY * (side**2 / 2) ** 2
    require_memory(f"This model, on the conic solver {name_of(solver)},", n_bytes)


def _coefficients(product: cp.Expression) -> float:
    """The nonzeros of a matrix product, as a linear map of its varying factor."""
    left, right = product.args
    factor = left if left.is_constant() else right
    inner = left.shape[-1] if left.ndim else 1
    stored = (
        factor.value.nnz
        if type(factor) is cp.Constant and sp.issparse(factor.value)
        else factor.size
    )
    return product.size * inner * stored / factor.size
