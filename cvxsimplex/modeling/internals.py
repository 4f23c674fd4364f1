"""Every name taken from outside CVXPY's top level. tests/test_cvxpy.py pins what we assume."""

from typing import Any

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
from cvxpy.atoms.pnorm import Pnorm
from cvxpy.atoms.quad_form import QuadForm
from cvxpy.constraints import Constraint, Equality, Inequality
from cvxpy.reductions.solution import Solution
from cvxpy.reductions.solvers.conic_solvers.clarabel_conif import dims_to_solver_cones
from cvxpy.reductions.solvers.conic_solvers.conic_solver import ConicSolver
from cvxpy.reductions.solvers.defines import INSTALLED_MI_SOLVERS, INSTALLED_SOLVERS
from cvxpy.settings import INFEASIBLE_OR_UNBOUNDED
from cvxpy.transforms import indicator

from cvxsimplex.core.inputs import Array, Matrix

__all__ = [
    "INFEASIBLE_OR_UNBOUNDED",
    "INSTALLED_MI_SOLVERS",
    "INSTALLED_SOLVERS",
    "AddExpression",
    "AffAtom",
    "Atom",
    "Concatenate",
    "DivExpression",
    "Elementwise",
    "Equality",
    "Hstack",
    "HuberAtom",
    "Inequality",
    "MulExpression",
    "NegExpression",
    "Pnorm",
    "Power",
    "Promote",
    "QuadForm",
    "Solution",
    "Sum",
    "Trace",
    "Vstack",
    "Wrap",
    "atom_gradients",
    "diag_mat",
    "diag_vec",
    "dims_to_solver_cones",
    "equality_rows",
    "index",
    "is_perspective",
    "indicator",
    "nonneg_wrap",
    "nonpos_wrap",
    "special_index",
    "transpose",
]


def atom_gradients(atom: Atom, values: list[Array]) -> list[Matrix | None]:
    """Transposed Jacobians of an atom in its arguments, with entries in column order."""
    return atom._grad(values)


def equality_rows(inverse_data: list[Any], constraint: Constraint) -> slice:
    """Where an equality is among the rows that a conic solver is given."""
    listed = inverse_data[-1][ConicSolver.EQ_CONSTR]
    place = [own.id for own in listed].index(constraint.id)
    start = sum(own.size for own in listed[:place])
    return slice(start, start + constraint.size)


def is_perspective(node: object) -> bool:
    return type(node).__module__ == "cvxpy.atoms.perspective"
