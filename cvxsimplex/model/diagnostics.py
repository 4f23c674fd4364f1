"""Warnings about models that solve, but probably not as their author meant."""

from collections.abc import Sequence

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import dense
from cvxsimplex.core.errors import ModelWarning, warn
from cvxsimplex.expressions.custom import sees_phases
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.rows import psd_variables
from cvxsimplex.expressions.terms import Summand, rearranged_variable
from cvxsimplex.expressions.trees import Node, nodes
from cvxsimplex.model.statement import Statement


def warn_of_constant_norms(
    terms: list[Summand], vectors: Sequence[cp.Variable], matrices: Sequence[cp.Variable]
) -> None:
    """Warn of an ℓ₁ norm of one of the simplex `vectors`, or a nuclear norm of the `matrices`."""
    for term in terms:
        if isinstance(term.atom, cp.normNuc) and _is_norm_of_one(term, matrices):
            _warn_of_no_effect(term, set_name="spectraplex", aim="low rank")
        elif isinstance(term.atom, cp.norm1 | cp.abs) and _is_norm_of_one(term, vectors):
            _warn_of_no_effect(term, set_name="simplex", aim="sparsity")


def _is_norm_of_one(term: Summand, variables: Sequence[cp.Variable]) -> bool:
    """Whether the term takes in one of the variables whole, with equal nonzero weights."""
    argument = rearranged_variable(term.atom.args[0])
    if not any(argument is variable for variable in variables):
        return False
    weights = term.weights
    return weights[0] != 0 and (weights == weights[0]).all()


def _warn_of_no_effect(term: Summand, set_name: str, aim: str) -> None:
    warn(
        f"{describe(term.atom)} is constant on the {set_name}, so it has no effect. "
        f"For {aim}, use cvxsimplex.neg_l2 in its place.",
        ModelWarning,
    )


def warn_of_real_matrices(statement: Statement) -> None:
    """Warn where complex data multiplies a real semidefinite matrix, which cannot follow it."""
    matrices = psd_variables(statement.constraints)
    real_matrices = [matrix for matrix in matrices if not matrix.is_complex()]
    if not real_matrices or any(variable.is_complex() for variable in statement.space.variables):
        return
    if any(map(_has_complex_data, nodes([statement.objective, *statement.constraints]))):
        warn(
            f"The data is complex but {real_matrices[0].name()} is real, so the imaginary parts "
            "have no effect. For a complex matrix, declare it with hermitian=True.",
            ModelWarning,
        )


def _has_complex_data(node: Node) -> bool:
    if isinstance(node, cp.Constant | cp.Parameter):
        return node.is_complex() and bool(np.imag(dense(node.value)).any())
    return sees_phases(node)
