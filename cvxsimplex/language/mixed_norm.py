"""The mixed atomic norm as a CVXPY expression; `core.mixed_norm` has its mathematics."""

import cvxpy as cp
import numpy as np
import scipy.optimize
import scipy.sparse as sp
from numpy.typing import ArrayLike

from cvxsimplex.core import mixed_norm as mixed
from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.solution import Factors
from cvxsimplex.expressions import internals as cx
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.language.arguments import as_expression
from cvxsimplex.language.atoms import ConvexAtom
from cvxsimplex.language.dictionary import OneSparseDictionary

_ROUNDING = 1e-12  # of B's largest entry: factors that miss B by no more are a decomposition of it


def mixed_norm(
    B: cp.Expression | ArrayLike, gamma: float, dictionary: OneSparseDictionary | None = None
) -> cp.Expression:
    """min Σₖ θ(uₖ, vₖ) over B = Σₖ uₖvₖᴴ, where θ(u, v) = (‖u‖₂ + γ‖u‖₁)(‖v‖₂ + γ‖v‖₁). Convex.

    The norm is believed intractable. Only `solve` accepts it, and its `value` is the cost of the
    best decomposition known: an upper bound. With a `dictionary`, the decomposition may use
    only that dictionary's atoms; this is an exact linear programme, and any CVXPY solve takes it.
    """
    matrix = as_expression("B", B)
    gamma = as_number("gamma", gamma, zero_ok=True)
    if matrix.ndim != 2 or not matrix.is_affine():
        raise InputError("B must be a matrix: a variable, an affine expression or an array.")
    if dictionary is None:
        return MixedNorm(matrix, gamma)
    if not isinstance(dictionary, OneSparseDictionary) or dictionary.shape != matrix.shape:
        raise InputError(f"dictionary must be a OneSparseDictionary of B's shape, {matrix.shape}.")
    if matrix.is_complex():
        raise InputError("A dictionary holds real atoms; leave it out for a complex B.")
    if not dictionary.U.size:
        return one_sparse_cost(matrix, gamma)
    restricted = DictionaryNorm(matrix, gamma, (dictionary.U, dictionary.V))
    return cp.Constant(restricted.value) if _is_fixed(matrix) else restricted


def one_sparse_cost(B: cp.Expression, gamma: float) -> cp.Expression:
    """The cost of B entry by entry, since θ(eᵢ, eⱼ) = (1 + γ)²."""
    return (1 + gamma) ** 2 * cp.sum(cp.abs(B))


class MixedNorm(ConvexAtom):
    """The unrestricted norm, which has no conic form.

    Attributes:
        known: The decomposition from the last solve.
    """

    def __init__(self, B: cp.Expression, gamma: float) -> None:
        self.gamma = gamma
        self.known: Factors | None = None
        super().__init__(B)

    def numeric(self, values: list[Matrix]) -> float:
        """The cost of the known decomposition if it is one of this matrix, or else of a new one."""
        from cvxsimplex.solvers.factored.decomposition import decompose  # this imports Numba

        B = _as_floats(values[0])
        if self.known is not None and _is_decomposition(self.known, B):
            return mixed.cost(self.known, self.gamma)
        return mixed.cost(decompose(B, self.gamma), self.gamma)

    def known_cost(self, value: Matrix) -> float:
        """An upper bound that needs no search, unless the argument is constant.

        It is the cost of the known decomposition with the remainder added, or of the lines alone.
        """
        if self.args[0].is_constant():
            return self.numeric([value])
        B = _as_floats(value)
        choices = [mixed.by_lines(B, self.gamma)]
        if self.known is not None:
            choices.insert(0, mixed.completed(B, self.known, self.gamma))
        return min(mixed.cost(factors, self.gamma) for factors in choices)

    def copy(
        self, args: list[cp.Expression] | None = None, id_objects: object = None
    ) -> cp.Expression:
        """CVXPY copies an atom that it has no canonicaliser for, so a plain solve ends here."""
        if args is not None and _is_fixed(args[0]):
            return cp.Constant(self.numeric([args[0].value]))
        raise InputError(
            "mixed_norm has no conic form. Solve with method='cccp', or give it a dictionary."
        )

    def get_data(self) -> list[float]:
        return [self.gamma]

    def name(self) -> str:
        return f"mixed_norm({self.args[0].name()}, {self.gamma})"

    def validate_arguments(self) -> None:
        """CVXPY would refuse a complex argument."""

    def shape_from_args(self) -> tuple[int, ...]:
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def _grad(self, values: list[Matrix]) -> list[None]:
        raise NotImplementedError("mixed_norm has no gradient that can be computed.")


class DictionaryNorm(cx.Wrap):
    """(1 + γ)² ‖B − Σ cₖAₖ‖₁ + Σ |cₖ| over hidden coefficients c, for atoms Aₖ of unit cost."""

    def __init__(self, B: cp.Expression, gamma: float, atoms: Factors) -> None:
        U, V = (sp.csc_array(factor / mixed.gauge(factor, gamma)) for factor in atoms)
        flat_atoms = [sp.kron(U[:, [k]], V[:, [k]]) for k in range(U.shape[1])]
        self._matrix = B
        self._atoms = sp.hstack(flat_atoms, "csc")
        self._entry_cost = (1 + gamma) ** 2
        coefficients = cp.Variable(len(flat_atoms))
        remainder = cp.vec(B, order="C") - self._atoms @ coefficients
        super().__init__(self._entry_cost * cp.norm1(remainder) + cp.norm1(coefficients))

    def copy(
        self, args: list[cp.Expression] | None = None, id_objects: object = None
    ) -> cp.Expression:
        return self if args is None else args[0]

    def _value_impl(self) -> float | None:
        """The least cost for B's value, whatever the coefficients hold, by the dual programme.

        That is max ⟨Z, B⟩ over |⟨Z, Aₖ⟩| ≤ 1 and |Zᵢⱼ| ≤ (1 + γ)².
        """
        if self._matrix.value is None:
            return None
        entries = np.ravel(dense(self._matrix.value))
        scale = np.abs(entries).max() or 1.0
        rows = sp.vstack([self._atoms.T, -self._atoms.T])
        bounds = (-self._entry_cost, self._entry_cost)
        # The stubs leave out sparse rows.
        dual = scipy.optimize.linprog(  # type: ignore[call-overload]
            -entries / scale, rows, np.ones(rows.shape[0]), bounds=bounds
        )
        return -dual.fun * scale


def _is_fixed(expr: cp.Expression) -> bool:
    return expr.is_constant() and not expr.parameters()


def _as_floats(value: Matrix) -> Array:
    return np.asarray(dense(value), complex if np.iscomplexobj(value) else float)


def _is_decomposition(factors: Factors, B: Array) -> bool:
    return np.abs(B - mixed.product(factors)).max() <= _ROUNDING * np.abs(B).max()
