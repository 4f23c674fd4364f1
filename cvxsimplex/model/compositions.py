"""Variables for the products and ratios that stand inside other atoms.

h(a b), as in a sum of squared risk contributions, becomes h(t) with t = a b. A ratio f / g becomes
r, with r g = f. Each new equality is between sums of convex and concave terms and products.
"""

import cvxpy as cp

from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.advice import explain_unknown_curvature
from cvxsimplex.expressions.curvature import CurvatureError
from cvxsimplex.expressions.dcp_forms import resolve
from cvxsimplex.expressions.linear import expand, is_linear
from cvxsimplex.expressions.products import as_ratio, is_product
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.terms import reciprocal
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.expressions.weights import Weights
from cvxsimplex.model.lifting import Lifting, substituted


def lift_compositions(lifting: Lifting) -> None:
    """Raises `CurvatureError`, in the user's own terms, at any other term without a curvature."""
    statement = lifting.statement
    rows = (oriented(constraint) for constraint in statement.constraints if not constraint.is_dcp())
    sums = [statement.objective, *(row.expr for row in rows if row is not None)]
    lifter = _Lifter(lifting)
    replacements = {key: new for expr in sums for key, new in lifter.replacements(expr).items()}
    if replacements:
        lifting.substitute(replacements, replacements)
        lifting.add_constraints(*lifter.equalities)


class _Lifter:
    def __init__(self, lifting: Lifting) -> None:
        self._lifting = lifting
        self._stand_ins: dict[int, cp.Expression] = {}
        self.equalities: list[cp.Constraint] = []

    def replacements(self, expr: cp.Expression) -> dict[int, cp.Expression]:
        """For those terms of a sum that no convex step takes as they are."""
        if expr.is_dcp():
            return {}
        terms = [term for term in _terms(expr) if not (term.is_dcp() or _is_ready(term))]
        for term in terms:
            if id(term) not in self._stand_ins:
                self._stand_ins[id(term)] = self._lifted(term)
        return {id(term): self._stand_ins[id(term)] for term in terms}

    def _lifted(self, term: cp.Expression) -> cp.Expression:
        if (ratio := as_ratio(term)) is not None:
            numerator, denominator = ratio
            quotient = self._lifting.add_defined_variable(term)
            product = cp.multiply(quotient, self._as_affine(denominator))
            self.equalities.append(product == substituted(numerator, self.replacements(numerator)))
            return quotient
        has_curvature = term.is_atom_convex() or term.is_atom_concave()
        curved = [arg for arg in term.args if not is_linear(arg)]
        if not (has_curvature and curved and all(map(_holds_product_or_ratio, curved))):
            raise CurvatureError(explain_unknown_curvature(term))
        return term.copy([self._as_affine(arg) for arg in term.args])

    def _as_affine(self, expr: cp.Expression) -> cp.Expression:
        if is_linear(expr):
            return expr
        plain = substituted(expr, self.replacements(expr))
        if is_linear(plain):
            return plain
        variable = self._lifting.add_defined_variable(expr)
        self.equalities.append(variable == plain)
        return variable


def _terms(expr: cp.Expression) -> list[cp.Expression]:
    return [term for term, _ in expand(expr, Weights(), is_linear) if not is_linear(term)]


def _is_ready(term: cp.Expression) -> bool:
    """Whether it is a product or an inverse norm, or has a curvature after `resolve`."""
    if is_product(term):
        return True
    return all(part.is_dcp() or reciprocal(part) for part in _terms(resolve(term)))


def _holds_product_or_ratio(expr: cp.Expression) -> bool:
    return any(
        isinstance(node, cx.Atom) and (is_product(node) or as_ratio(node)) for node in nodes(expr)
    )
