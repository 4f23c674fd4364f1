"""Warnings about models that solve, but probably not as their author meant."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import dense
from cvxsimplex.core.errors import ModelWarning, warn
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.rows import psd_variables
from cvxsimplex.expressions.terms import Summand, rearranged_variable
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.model.statement import Statement


def warn_of_constant_norms(terms: list[Summand], vectors: list[Any], matrices: list[Any]) -> None:
    """Warn of an ℓ₁ norm of one of the simplex `vectors`, or a nuclear norm of the `matrices`."""
    for term in terms:
        nuclear = isinstance(term.atom, cp.normNuc)
        if nuclear or isinstance(term.atom, cp.norm1 | cp.abs):
            variable, weights = rearranged_variable(term.atom.args[0]), term.weights
            on_set = any(variable is other for other in (matrices if nuclear else vectors))
            if on_set and weights[0] != 0 and (weights == weights[0]).all():
                where, effect = ("spectraplex", "low rank") if nuclear else ("simplex", "sparsity")
                warn(
                    f"{describe(term.atom)} is constant on the {where}, so it has no effect. "
                    f"For {effect}, use cvxsimplex.neg_l2 in its place.",
                    ModelWarning,
                )


def warn_of_real_matrices(statement: Statement) -> None:
    """Warn where complex data multiplies a real semidefinite matrix, which cannot follow it."""
    real = [v for v in psd_variables(statement.constraints) if not v.is_complex()]
    if not real or any(v.is_complex() for v in statement.space.variables):
        return
    for node in nodes([statement.objective, *statement.constraints]):
        is_data = isinstance(node, cp.Constant | cp.Parameter) and node.is_complex()
        if is_data and np.imag(dense(node.value)).any() or getattr(node, "sees_phases", False):
            warn(
                f"The data is complex but {real[0].name()} is real, so the imaginary parts have "
                "no effect. For a complex matrix, declare it with hermitian=True.",
                ModelWarning,
            )
            return
