"""Every name taken from outside CVXPY's top level. Tests pin what we assume of each."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.concatenate import Concatenate
from cvxpy.atoms.affine.diag import diag_mat, diag_vec
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.trace import Trace
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap, nonneg_wrap, nonpos_wrap
from cvxpy.atoms.atom import Atom
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.huber import HuberAtom
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.perspective import PerspectiveAtom
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.atoms.suppfunc import SuppFuncAtom
from cvxpy.constraints import Constraint, Equality, Inequality
from cvxpy.constraints.second_order import RSOC
from cvxpy.error import ParameterError
from cvxpy.problems.problem import SolverStats
from cvxpy.problems.problem_form import make_problem_form
from cvxpy.reductions.complex2real.complex2real import Complex2Real
from cvxpy.reductions.solution import Solution
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import CLARABEL, dims_to_solver_cones
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver
from cvxpy.reductions.solvers.defines import INSTALLED_MI_SOLVERS, INSTALLED_SOLVERS
from cvxpy.reductions.solvers.solver import Solver
from cvxpy.reductions.solvers.solving_chain import _resolve_solver
from cvxpy.settings import INFEASIBLE_OR_UNBOUNDED
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import PartialProblem

from cvxsimplex.core.arrays import Array, Mask

# The names that are only passed on. The functions below are public too.
__all__ = [
    "CLARABEL",
    "INFEASIBLE_OR_UNBOUNDED",
    "INSTALLED_MI_SOLVERS",
    "INSTALLED_SOLVERS",
    "RSOC",
    "AddExpression",
    "AffAtom",
    "Atom",
    "Complex2Real",
    "Concatenate",
    "DivExpression",
    "Elementwise",
    "Equality",
    "Hstack",
    "HuberAtom",
    "Inequality",
    "MulExpression",
    "NegExpression",
    "ParameterError",
    "PartialProblem",
    "PerspectiveAtom",
    "Pnorm",
    "Power",
    "Promote",
    "QuadForm",
    "Solution",
    "Solver",
    "Sum",
    "SuppFuncAtom",
    "Trace",
    "Vstack",
    "Wrap",
    "diag_mat",
    "diag_vec",
    "dims_to_solver_cones",
    "index",
    "indicator",
    "nonneg_wrap",
    "nonpos_wrap",
    "special_index",
    "transpose",
]


def atom_gradients(atom: Atom, values: list[Array]) -> list[Any]:
    """Transposed Jacobians of an atom in its arguments, with entries in column order.

    Each is a matrix, a number, or None outside the atom's domain.
    """
    return atom._grad(values)


def equality_rows(inverse_data: list[Any], constraint: Constraint) -> slice:
    """Where an equality is among the rows that a conic solver is given."""
    equalities = inverse_data[-1][ConicSolver.EQ_CONSTR]
    place = [equality.id for equality in equalities].index(constraint.id)
    start = sum(equality.size for equality in equalities[:place])
    return slice(start, start + constraint.size)


def atom_domain(atom: Atom) -> list[Constraint]:
    """Where an atom is defined, apart from where its arguments are."""
    return atom._domain()


def discrete_entries(variable: cp.Variable, attribute: str) -> Mask:
    """The mask of the entries that are "boolean", or that are "integer"."""
    mask = np.zeros(variable.shape or (1,), dtype=bool)
    if variable.attributes[attribute]:
        declared = getattr(variable, f"{attribute}_idx")
        mask[variable._discrete_numpy_index(declared)] = True
    return mask


def solver_interface(name: Solver | str, problem: cp.Problem) -> Solver | str:
    """What to compile for. Bounds go to every solver as rows.

    For a solver that takes bounds, CVXPY derives them for its own variables too, and finds
    2 * (R @ x) to lie in [0, 0]. It takes our copy of an interface only under a new name.
    """
    interface = _resolve_solver(name, make_problem_form(problem, False, True), False)
    if not interface.BOUNDED_VARIABLES or not isinstance(name, str):
        return name
    interface = copy.copy(interface)
    interface.BOUNDED_VARIABLES = False
    interface.name = name.lower  # `name` is a method, so this is not called here
    return interface


def store(problem: cp.Problem, solution: Solution, solver: str) -> None:
    """Set what `Problem.unpack_results` does beside the values, without evaluating anew."""
    problem._value = solution.opt_val
    problem._status = solution.status
    problem._solution = solution
    problem._solver_stats = SolverStats.from_dict(solution.attr, solver)
    problem._solve_time = problem._solver_stats.solve_time


def stored_value(leaf: cp.Variable | cp.Parameter) -> Any:
    """The object that holds a leaf's value; under a sparsity pattern, only its entries."""
    return leaf._value


def store_value(leaf: cp.Variable | cp.Parameter, value: Any) -> None:
    """Put back what `stored_value` gave."""
    leaf._value = value


def after_each_solve(call: Callable[[cp.Problem], None]) -> None:
    """Have every solve of CVXPY's own end with `call`. Nothing else shows who set a value."""
    unpack = cp.Problem.unpack

    @wraps(unpack)
    def unpack_and_call(problem: cp.Problem, solution: Solution) -> None:
        unpack(problem, solution)
        call(problem)

    cp.Problem.unpack = unpack_and_call
