"""The `mixed_norm` atom."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.optimize
import scipy.sparse as sp

from cvxsimplex.core import mixed_norm as mixed
from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.solution import Factors
from cvxsimplex.expressions import internals as cx
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.language.atoms import ConvexAtom
from cvxsimplex.language.dictionary import OneSparseDictionary
from cvxsimplex.language.sets import as_expression


def mixed_norm(
    B: Any, gamma: float, dictionary: OneSparseDictionary | None = None
) -> cp.Expression:
    """min Σₖ θ(uₖ, vₖ) over B = Σₖ uₖvₖᵀ, where θ(u, v) = (‖u‖₂ + γ‖u‖₁)(‖v‖₂ + γ‖v‖₁). Convex.

    The norm is believed intractable. Only `solve` accepts it, and its `value` is the cost of the
    best decomposition known: an upper bound. With a `dictionary`, the decomposition may use
    only that dictionary's atoms; this is an exact linear programme, and any CVXPY solve takes it.
    """
    B, gamma = as_expression("B", B), as_number("gamma", gamma, zero_ok=True)
    if B.ndim != 2 or B.is_complex() or not B.is_affine():
        raise InputError("B must be a real matrix: a variable, an affine expression or an array.")
    if dictionary is None:
        return MixedNorm(B, gamma)
    if not isinstance(dictionary, OneSparseDictionary) or dictionary.shape != B.shape:
        raise InputError(f"dictionary must be a OneSparseDictionary of B's shape, {B.shape}.")
    if not dictionary.U.size:
        return (1 + gamma) ** 2 * cp.sum(cp.abs(B))
    restricted = DictionaryNorm(B, gamma, (dictionary.U, dictionary.V))
    return cp.Constant(restricted.value) if B.is_constant() and not B.parameters() else restricted


class MixedNorm(ConvexAtom):
    """`known` is the decomposition that the last solve found."""

    def __init__(self, B: cp.Expression, gamma: float) -> None:
        self.gamma = gamma
        self.known: Factors | None = None
        super().__init__(B)

    def factors(self, B: Array) -> Factors:
        from cvxsimplex.solvers.factored.growth import decompose

        if self.known is not None:
            error = np.abs(B - self.known[0] @ self.known[1].T).max()
            if error <= 1e-12 * np.abs(B).max():
                return self.known
        return decompose(B, self.gamma)

    def known_factors(self, B: Array) -> Factors:
        """A decomposition that needs no search: the known one, with what it leaves of B added."""
        lines = mixed.by_lines(B, self.gamma)
        choices = (
            [lines] if self.known is None else [mixed.completed(B, self.known, self.gamma), lines]
        )
        return min(choices, key=lambda own: mixed.cost(own, self.gamma))

    def known_cost(self, B: Any) -> float:
        if self.args[0].is_constant():
            return self.numeric([B])
        return mixed.cost(self.known_factors(np.asarray(dense(B), float)), self.gamma)

    def numeric(self, values: list[Any]) -> float:
        return mixed.cost(self.factors(np.asarray(dense(values[0]), float)), self.gamma)

    def copy(self, args: Any = None, id_objects: Any = None) -> cp.Expression:
        if args is not None and args[0].is_constant() and not args[0].parameters():
            return cp.Constant(self.numeric([args[0].value]))
        raise InputError(
            "mixed_norm has no conic form. Solve with method='cccp', or give it a dictionary."
        )

    def get_data(self) -> list[float]:
        return [self.gamma]

    def name(self) -> str:
        return f"mixed_norm({self.args[0].name()}, {self.gamma})"

    def shape_from_args(self) -> tuple[int, ...]:
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def _grad(self, values: list[Any]) -> list[None]:
        raise NotImplementedError("mixed_norm has no gradient that can be computed.")


class DictionaryNorm(cx.Wrap):
    """(1 + γ)² ‖B − Σ cₖAₖ‖₁ + Σ |cₖ| over hidden coefficients c, for atoms Aₖ of unit cost."""

    def __init__(self, B: cp.Expression, gamma: float, atoms: Factors) -> None:
        U, V = (sp.csc_array(own / mixed.gauge(own, gamma)) for own in atoms)
        columns = [sp.kron(U[:, [k]], V[:, [k]]) for k in range(U.shape[1])]
        self._matrix, self._atoms, self._price = B, sp.hstack(columns, "csc"), (1 + gamma) ** 2
        shares = cp.Variable(len(columns))
        rest = cp.vec(B, order="C") - self._atoms @ shares
        super().__init__(self._price * cp.norm1(rest) + cp.norm1(shares))

    def copy(self, args: Any = None, id_objects: Any = None) -> cp.Expression:
        return self if args is None else args[0]

    def _value_impl(self) -> float | None:
        """The least cost for B's value, by the dual programme, whatever the coefficients hold."""
        if self._matrix.value is None:
            return None
        entries, rows = (
            np.ravel(dense(self._matrix.value)),
            sp.vstack([self._atoms.T, -self._atoms.T]),
        )
        size = np.abs(entries).max() or 1.0
        limits = -self._price, self._price
        found = scipy.optimize.linprog(-entries / size, rows, np.ones(rows.shape[0]), bounds=limits)
        return -found.fun * size
