"""What this package knows of the atoms and sets in `language`, which it may not import.

They are recognised by their attributes:

- `argument`, on a set or an opaque atom, is the expression that the user gave it. Its `args` are
  what CVXPY is shown, which can differ.
- `is_opaque` marks a linear atom whose matrix is not to be formed while a tree is read.
- `operator`, on an opaque atom, applies it without that matrix, or is None.
- `loss`, on a set that a loss defines, is that loss.
- `counted`, on `norm0`, is the expression whose nonzeros it counts.
- `sees_phases` marks an atom that depends on the imaginary part of a Hermitian argument.
"""

import cvxpy as cp

from cvxsimplex.core.operators import Operator


def is_opaque(node: object) -> bool:
    return getattr(node, "is_opaque", False)


def sees_phases(node: object) -> bool:
    return getattr(node, "sees_phases", False)


def argument_of(node: object) -> cp.Expression | None:
    """The expression that the user gave to a set or an opaque atom; None for any other node."""
    return getattr(node, "argument", None)


def counted_by(node: object) -> cp.Expression | None:
    return getattr(node, "counted", None)


def operator_on_variable(atom: cp.Expression) -> Operator | None:
    """The operator of an opaque atom, if it has one and its `argument` is a bare variable."""
    return atom.operator if isinstance(argument_of(atom), cp.Variable) else None


def as_written(constraint: cp.Constraint) -> cp.Expression | cp.Constraint:
    """The part of a constraint that holds the user's data."""
    if hasattr(constraint, "loss"):
        return constraint.loss
    return getattr(constraint, "argument", constraint)
