"""An estimate of the memory that compiling and solving a statement will take."""

import cvxpy as cp
import scipy.sparse as sp

from cvxsimplex.conic.psd_cones import psd_sides
from cvxsimplex.conic.solvers import SolverChoice, name_of
from cvxsimplex.core.memory import require_memory
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.model.statement import Statement

# The most bytes in use from compiling to solving, measured with CVXPY 1.10, Clarabel and SCS.
_BYTES_PER_ENTRY = 400  # of a variable, and of a nonlinear atom's argument
_BYTES_PER_COEFFICIENT = 300
_BYTES_PER_CONE_ENTRY = 2500
_BYTES_PER_DENSE_BLOCK_ENTRY = 56  # an interior-point method squares a cone's triangle


def require_conic_memory(statement: Statement, solver: SolverChoice) -> None:
    """Refuse before compiling: a solver that runs out of memory ends the whole process."""
    roots = [statement.objective, *statement.constraints]
    distinct_nodes = {id(node): node for node in nodes(roots)}.values()
    n_bytes = float(_BYTES_PER_ENTRY * statement.space.size)
    for node in distinct_nodes:
        n_bytes += _bytes_of_node(node)
    for side in psd_sides(roots):
        n_bytes += _BYTES_PER_CONE_ENTRY * side**2
        if solver == "CLARABEL":
            triangle = side**2 / 2
            n_bytes += _BYTES_PER_DENSE_BLOCK_ENTRY * triangle**2
    require_memory(f"This model, on the conic solver {name_of(solver)},", n_bytes)


def _bytes_of_node(node: cp.Expression | cp.Constraint) -> float:
    if not isinstance(node, cx.Atom) or node.is_constant():
        return 0.0
    if type(node) is cx.MulExpression:
        return _BYTES_PER_COEFFICIENT * _n_coefficients(node)
    return 0.0 if node.is_atom_affine() else _BYTES_PER_ENTRY * node.args[0].size


def _n_coefficients(product: cp.Expression) -> float:
    """The nonzeros of a matrix product, as a linear map of its varying factor."""
    left, right = product.args
    factor = left if left.is_constant() else right
    inner_dim = left.shape[-1] if left.ndim else 1
    is_sparse = type(factor) is cp.Constant and sp.issparse(factor.value)
    n_stored = factor.value.nnz if is_sparse else factor.size
    return product.size * inner_dim * n_stored / factor.size
