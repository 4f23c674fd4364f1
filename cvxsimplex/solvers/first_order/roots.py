"""Smooth functions on the spectraplex, minimised through a root of the matrix.

    B = total · VVᴴ / ‖V‖²,    ∇f in V = 2 (total · G − ⟨G, B⟩ I) V / ‖V‖²,    G = ∇f(B)

A likelihood's curvature in B grows without limit toward the boundary, where gradient steps crawl.
In V it stays bounded. The RρR iteration is gradient descent in V; here the steps are quasi-Newton
ones. V has no constraint and any width, and a narrow one is a limit on the rank.

Source: Burer and Monteiro, "A nonlinear programming algorithm for solving semidefinite programs via
low-rank factorization", Mathematical Programming 95 (2003).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array, inner, norm
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.losses import Composite, Loss
from cvxsimplex.core.operators import RankOneOperator, coordinates
from cvxsimplex.core.options import Options
from cvxsimplex.runtime.parallel import progress
from cvxsimplex.solvers.first_order import quasi_newton
from cvxsimplex.solvers.first_order.projected_gradient import SmoothFunction

# From V and w to f, GV and tr G, at the matrix VVᴴ + w I.
RootFunction: TypeAlias = Callable[[Array, float], tuple[float, Array, float]]

_MAX_SQUARE = 48  # the largest side at which V may begin with all its columns
_FIRST_WIDTH = 16  # at a larger side, for a start of full rank
_NEW_WEIGHTS = np.geomspace(1e-2, 1e-10, 9)  # of the trace, for new columns; tried in turn
_JITTER = 1e-2  # of V's length
_CUT = 3.0  # by which the gradient falls before the gap is computed again
_EARLY_CUT = 20.0  # the same, while it is still far from the tolerance
_MISSED = 30.0  # times the gradient's length: a gap that V's columns cannot close
_NEGLIGIBLE = 1e-7  # of the trace: an eigenvalue that may be on its way to zero


def through_matrix(function: SmoothFunction) -> RootFunction:
    def at_root(V: Array, white: float) -> tuple[float, Array, float]:
        matrix = V @ V.conj().T
        if white:
            matrix.flat[:: len(V) + 1] += white  # the diagonal
        value, gradient = function(matrix)
        return value, gradient @ V, gradient.trace().real if white else 0.0

    return at_root


def at_roots(loss: Loss) -> RootFunction:
    """Measurements of rank one need no square matrix, which saves most where V is narrow."""
    if not (isinstance(loss, Composite) and isinstance(loss.operator, RankOneOperator)):
        return through_matrix(loss.value_and_gradient)
    rest = loss.rest
    if not rest.is_linear or np.any(rest.linear):
        return through_matrix(loss.value_and_gradient)
    operator = loss.operator

    def at_root(V: Array, white: float) -> tuple[float, Array, float]:
        images = operator.matrix @ V
        parts = images.view(float)
        measured = np.einsum("ij,ij->i", parts, parts)
        if white:
            measured += white * operator.squared_norms
        value, slopes = loss.of_measured(measured)
        parts *= slopes[:, None]
        product = (images.conj().T @ operator.matrix).conj().T
        trace = float(slopes @ operator.squared_norms) if white else 0.0
        return value + rest.constant, product if np.iscomplexobj(V) else product.real, trace

    return at_root


@dataclass(frozen=True, eq=False)
class Root:
    """The matrix VVᴴ + white · I, of trace `total`.

    Attributes:
        stationarity: The gradient's length, which is about the duality gap within V's range.
    """

    V: Array
    white: float = 0.0
    value: float = math.inf
    stationarity: float = math.inf

    @property
    def matrix(self) -> Array:
        return self.V @ self.V.conj().T + self.white * np.eye(len(self.V))


def root_steps(
    function: RootFunction, start: Root, total: float, rounding: float = 0.0
) -> Iterator[Root]:
    """The iterates. The white part is one more coordinate, s² / m, and stays zero if it is."""
    dim = len(start.V)
    dtype = start.V.dtype

    def unpacked(point: Array) -> tuple[Array, float, float]:
        scale = math.sqrt(total / (point @ point))
        V = (scale * point[:-1]).view(dtype).reshape(dim, -1)
        return V, (scale * point[-1]) ** 2 / dim, scale

    def value_and_gradient(point: Array) -> tuple[float, Array]:
        V, white, scale = unpacked(point)
        value, product, trace = function(V, white)
        gradient = np.empty(point.size)
        gradient[:-1] = coordinates(product)
        gradient[-1] = trace / dim * scale * point[-1]
        gradient -= (gradient @ point) * scale**2 / total * point
        gradient *= 2 * scale
        return value, gradient

    packed = np.append(coordinates(start.V), math.sqrt(dim * start.white))
    for step in quasi_newton.steps(value_and_gradient, packed, rounding):
        V, white, scale = unpacked(step.point)
        yield Root(V, white, step.value, norm(step.gradient) * math.sqrt(total) / scale / 2)


class RootDescent:
    """To a minimum on the whole spectraplex, widening V wherever the gradient asks for it.

    Args:
        tolerance: From a value to the duality gap that is small enough there.
        max_rank: With it V keeps that width, and the end is only a stationary point.

    Attributes:
        gap: At the last point.
    """

    def __init__(
        self,
        function: SmoothFunction,
        at_root: RootFunction,
        domain: SpectraplexDomain,
        tolerance: Callable[[float], float],
        options: Options,
        max_rank: int | None = None,
    ) -> None:
        self._function = function
        self._at_root = at_root
        self._domain = domain
        self._tolerance = tolerance
        self._options = options
        self._max_rank = max_rank
        self.gap = math.inf

    def run(self, start: Array, max_steps: int, rounding: float) -> tuple[Array, bool]:
        """The last point, and whether it is within the tolerance."""
        total = self._domain.total
        iterates = root_steps(self._at_root, Root(self._first_root(start)), total, rounding)
        root = next(iterates)
        last_tested = root.stationarity
        label = "steps" if self._options.verbose else None
        for _ in progress(iter(range(max_steps)), label):
            enough = self._tolerance(root.value)
            if self._max_rank is not None and root.stationarity <= enough:
                return root.matrix, True
            if self._is_worth_a_test(root, enough, last_tested):
                last_tested = root.stationarity
                if (point := self._if_optimal(root, enough)) is not None:
                    return point, True
                if self.gap > _MISSED * root.stationarity and (wider := self._widened(root)):
                    iterates = root_steps(self._at_root, wider, total, rounding)
                    last_tested = math.inf
            if self._options.expired or (following := next(iterates, None)) is None:
                break
            root = following
        point = None if self._max_rank else self._if_optimal(root, self._tolerance(root.value))
        return (root.matrix, False) if point is None else (point, True)

    def _is_worth_a_test(self, root: Root, enough: float, last_tested: float) -> bool:
        """A narrow V is tested all along, since it may need more columns."""
        if self._max_rank is not None:
            return False
        if root.stationarity <= enough:
            return root.stationarity <= last_tested / _CUT
        return root.V.shape[1] < self._domain.dim and root.stationarity <= last_tested / _EARLY_CUT

    def _first_root(self, start: Array) -> Array:
        """If the start is outside the function's domain, as one of low rank may be, it is moved."""
        domain = self._domain
        eigenvalues, eigenvectors = domain.factor(start)
        is_wide = eigenvalues.size == domain.dim > _MAX_SQUARE
        width = self._max_rank or (_FIRST_WIDTH if is_wide else domain.dim)
        V = eigenvectors * np.sqrt(eigenvalues)
        rng = np.random.default_rng(0)
        if V.shape[1] > width and self._max_rank is None:
            V = V @ domain.random_columns(rng, width)[: V.shape[1]]
        V = np.ascontiguousarray(V[:, :width] * (math.sqrt(domain.total) / norm(V[:, :width])))
        if self._at_root(V, 0.0)[0] < math.inf:
            return V
        noise = domain.random_columns(rng, V.shape[1])
        return V + _JITTER * norm(V) / norm(noise) * noise

    def _if_optimal(self, root: Root, enough: float) -> Array | None:
        """The matrix, without its negligible eigenvalues if the gap allows that."""
        matrix = root.matrix
        self.gap = self._gap_at(matrix)
        if not self.gap <= enough:
            return None
        eigenvalues, eigenvectors = self._domain.decompose(matrix)
        is_kept = eigenvalues > _NEGLIGIBLE * self._domain.total
        if not is_kept.all():
            kept = is_kept * eigenvalues * (self._domain.total / (is_kept @ eigenvalues))
            cleaned = self._domain.compose(kept, eigenvectors)
            if (gap := self._gap_at(cleaned)) <= enough:
                self.gap = gap
                return cleaned
        return matrix

    def _gap_at(self, matrix: Array) -> float:
        value, self._gradient = self._function(matrix)
        gap = inner(self._gradient, matrix) - self._domain.linear_minimum(self._gradient)
        return gap if value < math.inf else math.inf

    def _widened(self, root: Root) -> Root | None:
        """With small columns along the directions of descent at the last gap."""
        domain = self._domain
        eigenvalues, eigenvectors = np.linalg.eigh(self._gradient)
        level = eigenvalues[0] + self.gap / domain.total
        descents = eigenvectors[:, eigenvalues < (level + eigenvalues[0]) / 2]
        for weight in _NEW_WEIGHTS * domain.total:
            V = np.hstack([root.V, math.sqrt(weight / descents.shape[1]) * descents])
            V *= math.sqrt(domain.total) / norm(V)
            if self._at_root(V, 0.0)[0] < root.value:
                left, singular_values, _ = np.linalg.svd(V, full_matrices=False)
                return Root(np.ascontiguousarray(left * singular_values))
        return None
