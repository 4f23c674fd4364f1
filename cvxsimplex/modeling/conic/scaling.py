"""Rewriting a problem so that a conic solver sees numbers near one, whatever the data's units."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.inputs import Array
from cvxsimplex.modeling import internals as cx
from cvxsimplex.modeling.conic.geometry import Geometry
from cvxsimplex.modeling.conic.split import Split
from cvxsimplex.modeling.reading.affine import Coordinates
from cvxsimplex.modeling.reading.noise import is_noise
from cvxsimplex.modeling.reading.terms import exponent
from cvxsimplex.modeling.reading.trees import addends, nodes, rebuilt
from cvxsimplex.modeling.reading.values import Evaluator
from cvxsimplex.modeling.statement import other_attributes

# Atoms with f(s · a, s · b, ...) = s · f(a, b, ...).
_HOMOGENEOUS = (
    cp.norm1, cx.Pnorm, cp.norm_inf, cp.abs, cp.normNuc, cp.sigma_max, cp.lambda_max, cp.max,
    cp.min, cp.maximum, cp.minimum, cp.sum_largest, cp.rel_entr, cp.kl_div,
)  # fmt: skip


def power_of_two(size: Any) -> Any:
    """The nearest power of two, which scales without rounding; 1 where the size says nothing."""
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(size) & (size > 0), 2.0 ** np.round(np.log2(size)), 1.0)[()]


def _worthwhile(size: float) -> float:
    size = power_of_two(size)
    return 1.0 if 1 / 8 <= size <= 8 else float(size)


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
        self.units = dict.fromkeys(self.space.places, 1.0)
        if not as_written:
            self.units = _infer_units(roots, geometry, kept, near)
        self.twins = {v.id: v if v.id in kept else _twin(v, geometry) for v in self.space.variables}
        self.twin_space = Coordinates(list(self.twins.values()))
        self.unit_vector = _spread(self.units, self.space)
        rng = np.random.default_rng(0)
        self.typical_points = points = [
            geometry.random_point(rng, self.unit_vector) for _ in range(2)
        ]
        self._typical = [Evaluator(self.space.unpack(point)) for point in points]
        self._local, self._far = self._typical, points[0]
        self._origin = Evaluator(self.space.unpack(np.zeros(self.space.size)))
        self._done: dict[int, tuple[Any, Any]] = {}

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
        """A scale for each row of a constraint; one for all, unless they are far apart."""
        parts = [part for side in constraint.args for part in addends(side)]
        sizes = self.size(*parts, typical=True)
        common = sizes.max()
        if any(isinstance(part, cp.Variable) for part in parts):
            common = max(self.units[part.id] for part in parts if isinstance(part, cp.Variable))
            return power_of_two(np.maximum(sizes, common))
        is_small = (sizes > 0) & (sizes < common / 256)
        if is_small.any():
            varying, limits = (
                self.size(
                    _zeros_like(sizes),
                    *(p for p in parts if p.is_constant() == fixed),
                    typical=True,
                )
                for fixed in (False, True)
            )
            is_small &= ~is_noise(varying, limits)
        return power_of_two(np.where(is_small, sizes, common))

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
            top, below = (_worthwhile(np.linalg.norm(self.size(arg))) for arg in atom.args)
            args = [_times(1 / top, self(first)), _times(1 / below, self(atom.args[1]))]
            return _times(top * top / below, atom.copy(args))
        if isinstance(atom, cx.QuadForm) and first.is_affine():
            size, matrix = _worthwhile(self.size(first).sum()), atom.args[1].value
            weight = _worthwhile(np.abs(matrix.diagonal()).mean())
            form = cp.quad_form(_times(1 / size, self(first)), matrix / weight, assume_PSD=True)
            return _times(size * size * weight, form)
        if isinstance(atom, cx.HuberAtom):
            size = _worthwhile(self.size(first).max())
            return _times(size * size, cp.huber(_times(1 / size, self(first)), atom.M.value / size))
        if isinstance(atom, cp.von_neumann_entr) and isinstance(first, cp.Variable):
            # S(sN) = s S(N) − s log(s) tr N; CVXPY does not see that s N is Hermitian.
            unit, twin = self.units[first.id], self.twins[first.id]
            trace = cp.real(cp.trace(twin)) if twin.is_complex() else cp.trace(twin)
            return unit * atom.copy([twin]) - unit * np.log(unit) * trace
        if type(atom) is cp.log:
            sizes = power_of_two(self.size(first, typical=True))
            return cp.log(cp.multiply(1 / sizes, self(first))) + np.log(sizes)
        degree = 1.0 if isinstance(atom, _HOMOGENEOUS) else exponent(atom)
        if degree is None:
            return rebuilt(atom, self)
        size = _worthwhile(self.size(*atom.args).max())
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


def _spread(units: dict[int, float], space: Coordinates) -> Array:
    lengths = [place.stop - place.start for place in space.places.values()]
    return np.repeat([units.get(key, 1.0) for key in space.places], lengths)


def _infer_units(
    roots: list[Any], geometry: Geometry, kept: set[int], near: Array | None
) -> dict[int, float]:
    """A set's total is its variable's unit. Others get theirs from the solution `near`, or by
    balancing the sums that they are in."""
    space = geometry.space
    units = {key: float(power_of_two(total)) for key, total in geometry.totals().items()}
    discrete = [v.id for v in space.variables if {"boolean", "integer"} & set(other_attributes(v))]
    units |= dict.fromkeys([*kept, *discrete], 1.0)
    free = [key for key in space.places if key not in units]
    sums = [] if len(units) == len(space.variables) else _sums(roots)
    while len(units) < len(space.variables):
        point = geometry.random_point(np.random.default_rng(0), _spread(units, space))
        for key, place in space.places.items():
            if key not in units:  # at unit size, wherever its bounds are
                point[place] = np.linspace(0.5, 1.5, place.stop - place.start)
        at = Evaluator(space.unpack(point))
        guesses: dict[int, list[float]] = {}
        for terms in sums:
            unknown = [[v.id for v in term.variables() if v.id not in units] for term in terms]
            sizes = [np.nan_to_num(np.abs(at(term)), posinf=0).max() for term in terms]
            known = max((size for size, ids in zip(sizes, unknown) if not ids), default=0.0)
            for term, size, ids in zip(terms, sizes, unknown):
                degree = 2 if term.is_quadratic() and not term.is_affine() else 1
                scalable = degree == 2 or term.is_pwl() or isinstance(term, _HOMOGENEOUS)
                if len(ids) == 1 and known > 0 and size > 0 and scalable and _is_pure(term, at):
                    guesses.setdefault(ids[0], []).append((known / size) ** (1 / degree))
        if not guesses:
            break
        # A loose limit such as x <= 1e9 says less about the size of x than a tight one.
        units |= {key: _worthwhile(min(found)) for key, found in guesses.items()}
    units = {v.id: units.get(v.id, 1.0) for v in space.variables}
    if near is None:
        return units
    for key in free:
        size = np.abs(near[space.places[key]]).max()
        if not 1e-2 < size / units[key] < 1e2:
            # A variable at zero says only that a large unit, from a loose limit, was too large.
            is_zero = size < 1e-9 * units[key]
            units[key] = min(units[key], 1.0) if is_zero else float(power_of_two(size))
    return units


def _sums(roots: list[Any]) -> list[list[cp.Expression]]:
    roots = [root.expr if isinstance(root, cx.Equality | cx.Inequality) else root for root in roots]
    return [n.args for root in roots for n in nodes(root) if isinstance(n, cx.AddExpression)]


def _is_pure(term: cp.Expression, at: Evaluator) -> bool:
    """Whether the term vanishes with its variables, so that its size follows theirs."""
    return not Evaluator({v.id: 0 * at(v) for v in term.variables()})(term).any()
