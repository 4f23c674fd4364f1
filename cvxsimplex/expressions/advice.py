"""What to tell a user whose term is neither convex nor concave by CVXPY's rules."""

import cvxpy as cp

from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.products import is_product
from cvxsimplex.expressions.roots import squares_under_root
from cvxsimplex.expressions.terms import reciprocal


def explain_unknown_curvature(term: cp.Expression) -> str:
    """Name the innermost part that breaks the rules, and say how else to write it."""
    while unknown := [arg for arg in term.args if not (arg.is_dcp() or _is_accepted(arg))]:
        term = unknown[0]
    fault = f"The term {describe(term)} is neither convex nor concave by CVXPY's rules."
    return f"{fault} {_advice(term)}"


def _is_accepted(term: cp.Expression) -> bool:
    return is_product(term) or squares_under_root(term) is not None


def _advice(term: cp.Expression) -> str:
    if reciprocal(term):
        return "An inverse norm, such as inv_l2, can be minimised, or compared with a number."
    if isinstance(term, cx.DivExpression):
        return "For a positive b, write a / b as a * inv_pos(b)."
    curved = [arg for arg in term.args if not is_linear(arg)]
    if not curved:
        return "Write it as a sum of atoms that are each convex or concave."
    inner = describe(curved[0])
    return (
        f"Put a new variable t in place of {inner}, and add the constraint t == {inner}. "
        "An inequality does better, where the objective presses t against it."
    )
