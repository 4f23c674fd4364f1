"""What to tell a user whose term is neither convex nor concave by CVXPY's rules."""

import cvxpy as cp

from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.terms import exponent, reciprocal


def explain_unknown_curvature(term: cp.Expression) -> str:
    """Name the innermost part that breaks the rules, and say how else to write it."""
    while unknown := [arg for arg in term.args if not arg.is_dcp()]:
        term = unknown[0]
    fault = f"The term {describe(term)} is neither convex nor concave by CVXPY's rules."
    return f"{fault} {_advice(term)}"


def _advice(term: cp.Expression) -> str:
    if isinstance(term, cx.MulExpression):
        return "Write a product a * b of affine terms as (square(a + b) - square(a - b)) / 4."
    if reciprocal(term):
        return "An inverse norm, such as inv_l2, can be minimised, or compared with a number."
    if isinstance(term, cx.DivExpression):
        return (
            "Write 1 / b as inv_pos(b) and a**2 / b as quad_over_lin(a, b), or bound the ratio by "
            "a new variable t and multiply out."
        )
    if exponent(term) == 0.5 and isinstance(term.args[0], cp.quad_over_lin):
        return "Write sqrt(sum_squares(a)) as norm(a)."
    if all(arg.is_affine() for arg in term.args) and not isinstance(term, cx.AffAtom):
        return "Write it as a sum of atoms that are each convex or concave."
    return (
        "Put a new variable t in place of the inner expression g, and add the constraint "
        "t >= g, t <= g or t == g: for sqrt(abs(x)), use sqrt(t) with t >= abs(x)."
    )
