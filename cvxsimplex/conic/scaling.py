"""Rewriting a problem so that a conic solver sees numbers near one, whatever the data's units."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.conic.units import HOMOGENEOUS, Units, power_of_two, worthwhile
from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import Coordinates
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.curvature import Split
from cvxsimplex.expressions.noise import is_noise
from cvxsimplex.expressions.terms import exponent
from cvxsimplex.expressions.trees import addends, nodes, rebuilt
from cvxsimplex.expressions.values import Evaluator


class Scaling:
    """Units for the variables, and typical points at which to measure everything else.

    With `near`, the measuring is done around that solution. With `as_written`, every size is one.
    """

    def __init__(
        self, roots: list[Any], geometry: Geometry, near: Array | None, as_written: bool
    ) -> None:
        self.space, self.near, self._as_written = geometry.space, near, as_written
        # perspective keeps a second expression of its variables, out of reach of substitution.
        hidden = [n for root in roots for n in nodes(root) if isinstance(n, cx.PerspectiveAtom)]
        kept = {v.id for atom in hidden for v in atom.variables()}
        self._units = Units.ones(geometry) if as_written else Units.inferred(roots, geometry, kept)
        if near is not None:
            self._units = self._units.around(near)
        self.units = self._units.of_variable
        self.twins = {v.id: v if v.id in kept else _twin(v, geometry) for v in self.space.variables}
        self.twin_space = Coordinates(list(self.twins.values()))
        self.unit_vector = self._units.vector
        rng = np.random.default_rng(0)
        self._points = points = [geometry.random_point(rng, self.unit_vector) for _ in range(2)]
        self._typical = [Evaluator(self.space.unpack(point)) for point in points]
        self._local, self._far = self._typical, points[0]
        self._origin = Evaluator(self.space.unpack(np.zeros(self.space.size)))
        self._done: dict[int, tuple[Any, Any]] = {}

    def typical_points(self, solution: Array) -> list[Array]:
        """Points of the variables' expected sizes, in the light of a solution."""
        return [self._units.resized(point, solution) for point in self._points]

    def size(self, *exprs: cp.Expression, typical: bool = False) -> Array:
        """The magnitude of each entry, the largest over the expressions."""
        points = self._typical if typical else self._local
        sizes = np.broadcast_arrays(*(np.abs(at(expr)) for at in points for expr in exprs))
        largest = np.max(np.where(np.less(sizes, np.inf), sizes, 0.0), axis=0)
        return np.ones_like(largest) if self._as_written else largest

    def measure(self, split: Split) -> Array:
        """The magnitude of each term of the objective, at the points that set the scaling.

        Around a solution, that point is moved outward until the objective starts to grow. Atoms
        that are zero there then get the size at which they would matter.
        """
        if self.near is not None:
            outward, least = self._far - self.near, None
            for distance in 10.0 ** np.arange(-12, -1):
                at = Evaluator(self.space.unpack(self.near + distance * outward))
                size = self.term_sizes(split, at).max(initial=0.0)
                if least is not None and size > 4 * least:
                    break
                self._local, least = [at], least or size
        return np.max([self.term_sizes(split, at) for at in self._local], axis=0)

    def term_sizes(self, split: Split, at: Evaluator) -> Array:
        """The magnitude of each term, without what is constant."""
        sizes = [weight / (at(below).item() or np.inf) for weight, below in split.inverses]
        for term in split.convex + split.concave:
            change = np.abs(
                at(term.atom) - (self._origin(term.atom) if term.atom.is_affine() else 0)
            )
            sizes.append(np.abs(term.weights) @ np.where(change < np.inf, change, 0.0).ravel())
        return np.array(sizes)

    def row_sizes(self, constraint: cp.Constraint) -> Array:
        """A scale for each row of a constraint; one for all, unless they are far apart.

        A row of rounding noise gets an infinite one, since a solver may enforce even 1e-16 · x = 0.
        """
        parts = [part for side in constraint.args for part in addends(side)]
        sizes = self.size(*parts, typical=True)
        common = sizes.max()
        if any(isinstance(part, cp.Variable) for part in parts):
            common = max(self.units[part.id] for part in parts if isinstance(part, cp.Variable))
            return power_of_two(np.maximum(sizes, common))
        is_small = (sizes > 0) & (sizes < common / 256)
        is_void = np.zeros_like(is_small)
        if is_small.any():
            varying, limits = (
                self.size(
                    _zeros_like(sizes),
                    *(p for p in parts if p.is_constant() == fixed),
                    typical=True,
                )
                for fixed in (False, True)
            )
            is_void = is_small & is_noise(varying, limits)
        return np.where(is_void, np.inf, power_of_two(np.where(is_small, sizes, common)))

    def __call__(self, node: Any) -> Any:
        """The same function, of the twin variables, with each atom's argument of order one."""
        if isinstance(node, cp.Variable):
            twin = _times(self.units[node.id], self.twins[node.id])
            # The DCP rules may rely on the sign.
            if (node.is_nonneg(), node.is_nonpos()) != (twin.is_nonneg(), twin.is_nonpos()):
                return cx.nonneg_wrap(twin) if node.is_nonneg() else cx.nonpos_wrap(twin)
            return twin
        if node.is_constant():
            return node
        if id(node) not in self._done:
            self._done[id(node)] = node, self._normalised(node)
        return self._done[id(node)][1]

    def _normalised(self, atom: Any) -> cp.Expression:
        first = atom.args[0]
        if self._as_written:
            return rebuilt(atom, self)
        if isinstance(atom, cp.quad_over_lin):
            top, below = (worthwhile(np.linalg.norm(self.size(arg))) for arg in atom.args)
            args = [_times(1 / top, self(first)), _times(1 / below, self(atom.args[1]))]
            return _times(top * top / below, atom.copy(args))
        if isinstance(atom, cx.QuadForm) and first.is_affine():
            size, matrix = worthwhile(self.size(first).sum()), atom.args[1].value
            weight = worthwhile(np.abs(matrix.diagonal()).mean())
            form = cp.quad_form(_times(1 / size, self(first)), matrix / weight, assume_PSD=True)
            return _times(size * size * weight, form)
        if isinstance(atom, cx.HuberAtom):
            size = worthwhile(self.size(first).max())
            return _times(size * size, cp.huber(_times(1 / size, self(first)), atom.M.value / size))
        if isinstance(atom, cp.von_neumann_entr) and isinstance(first, cp.Variable):
            # S(sN) = s S(N) − s log(s) tr N; CVXPY does not see that s N is Hermitian.
            unit, twin = self.units[first.id], self.twins[first.id]
            trace = cp.real(cp.trace(twin)) if twin.is_complex() else cp.trace(twin)
            return unit * atom.copy([twin]) - unit * np.log(unit) * trace
        if type(atom) is cp.log:
            sizes = power_of_two(self.size(first, typical=True))
            return cp.log(cp.multiply(1 / sizes, self(first))) + np.log(sizes)
        degree = 1.0 if isinstance(atom, HOMOGENEOUS) else exponent(atom)
        if degree is None:
            return rebuilt(atom, self)
        size = worthwhile(self.size(*atom.args).max())
        return _times(size**degree, rebuilt(atom, lambda arg: _times(1 / size, self(arg))))


def _zeros_like(sizes: Array) -> cp.Expression:
    return cp.Constant(np.zeros(sizes.shape))


def _times(factor: float, expr: cp.Expression) -> cp.Expression:
    return expr if factor == 1 else factor * expr


def _twin(variable: cp.Variable, geometry: Geometry) -> cp.Variable:
    """A stand-in whose signs, bounds and cones are left to the statement's constraints."""
    kind = {"complex": variable.is_complex() and not variable.is_imag()}
    if variable.id in geometry.hermitian and not variable.attributes["diag"]:
        kind = {"hermitian" if variable.is_complex() else "symmetric": True}
    return cp.Variable(variable.shape, **kind, **other_attributes(variable))
