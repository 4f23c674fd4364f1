"""Taking empty expressions, `indicator` and `partial_optimize` out of a problem's trees.

Convex atoms that were spelt out, so that CVXPY's rules miss them, get their names back.
"""

import cvxpy as cp
import numpy as np

from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.spellings import named_atom
from cvxsimplex.expressions.trees import Node, nodes, rebuilt
from cvxsimplex.language.sets import ConvexSet
from cvxsimplex.language.size_sets import SizeLimit


def needs_simplifying(node: Node) -> bool:
    kind = type(node)
    if kind is cx.indicator or kind is cx.PartialProblem:
        return True
    if (kind is cp.log or kind is cp.multiply) and named_atom(node) is not None:
        return True
    return 0 in getattr(node, "shape", ())


def simplified(
    objective: cp.Expression, constraints: list[cp.Constraint]
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The objective and constraints, without empty parts, and with hidden constraints listed."""
    simplifier = _Simplifier()
    objective = simplifier.simplify(objective)
    visible = [simplifier.simplify(constraint) for constraint in constraints if constraint.size]
    hidden = [constraint for constraint in simplifier.hidden if constraint.size]
    return objective, visible + hidden


class _Simplifier:
    """Rewrites trees, and collects in `hidden` the constraints of the nodes that it takes out."""

    def __init__(self) -> None:
        self.hidden: list[cp.Constraint] = []

    def simplify(self, node: Node) -> Node:
        if isinstance(node, ConvexSet | SizeLimit):
            return node
        if type(node) is cx.indicator:
            self._collect(node.args)
            return cp.Constant(0.0)
        if type(node) is cx.PartialProblem:  # min over x of a min over y is one min over both
            inner_problem = node.args[0]
            self._collect(inner_problem.constraints)
            return self.simplify(inner_problem.objective.expr)
        if isinstance(node, cp.Expression) and node.size == 0:
            self._collect_domains(node)
            return cp.Constant(np.zeros(node.shape))
        return rebuilt(node if (named := named_atom(node)) is None else named, self.simplify)

    def _collect(self, constraints: list[cp.Constraint]) -> None:
        self.hidden.extend([self.simplify(constraint) for constraint in constraints])

    def _collect_domains(self, expr: cp.Expression) -> None:
        for node in nodes(expr):
            if isinstance(node, cx.Atom) and node.size:
                self.hidden.extend(cx.atom_domain(node))
