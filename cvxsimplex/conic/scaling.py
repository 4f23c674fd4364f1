"""Rewriting a problem so that a conic solver sees numbers near one, whatever the data's units.

Each variable x becomes u · x̃, for its unit u and a scaled variable x̃. Then, from the root of each
tree down, an atom's argument a is divided by its magnitude s, by an identity that keeps the value:

    f(a) = sᵏ f(a / s)                     for an atom that is homogeneous of degree k
    ‖a‖² / b = (s² / t) ‖a / s‖² / (b / t)   with t the magnitude of b
    aᵀQa = s² w (a / s)ᵀ (Q / w) (a / s)     with w the mean magnitude of Q's diagonal
    huber(a, M) = s² huber(a / s, M / s)
    log a = log(a / s) + log s
    S(u X̃) = u S(X̃) − u log(u) tr X̃         for the von Neumann entropy S of a variable

So the variables that CVXPY adds for the atom are of order one too. Other atoms keep their form.
`units.py` finds u, and `magnitudes.py` measures s. All the factors are rounded to powers of two.
"""

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.conic.magnitudes import Magnitudes
from cvxsimplex.conic.units import HOMOGENEOUS, Root, Units, unit_for
from cvxsimplex.core.arrays import Array, powers_of_two
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.curvature import Split
from cvxsimplex.expressions.terms import exponent
from cvxsimplex.expressions.trees import nodes, rebuilt


class Scaling:
    """With `near`, sizes are measured around that solution. With `as_written`, every size is one.

    Attributes:
        scaled_variables: By the id of the user's variable.
        scaled_space: Their coordinates, which are laid out as the user's are.
    """

    def __init__(
        self,
        split: Split,
        constraints: list[cp.Constraint],
        geometry: Geometry,
        near: Array | None,
        as_written: bool,
    ) -> None:
        space = geometry.space
        roots = [term.atom for term in split.convex + split.concave] + constraints
        unscalable = _variables_in_perspectives(roots)
        units = Units.ones(space) if as_written else Units.inferred(roots, geometry, unscalable)
        self.units = units if near is None else units.around(near)
        self.is_around_solution = near is not None
        self.scaled_variables = {
            x.id: x if x.id in unscalable else _scaled_variable(x, geometry)
            for x in space.variables
        }
        self.scaled_space = Coordinates(list(self.scaled_variables.values()))
        self.magnitudes = Magnitudes(split, geometry, self.units, near, as_written)
        self._as_written = as_written
        # By the id of the atom, which is held here so that no other object can get its id.
        self._rewritten: dict[int, tuple[cp.Expression, cp.Expression]] = {}

    def rewrite(self, expr: cp.Expression) -> cp.Expression:
        """The same function, of the scaled variables, with each atom's argument of order one."""
        if isinstance(expr, cp.Variable):
            return self._variable(expr)
        if expr.is_constant():
            return expr
        if id(expr) not in self._rewritten:
            self._rewritten[id(expr)] = (expr, self._atom(expr))
        _, rewritten = self._rewritten[id(expr)]
        return rewritten

    def _variable(self, variable: cp.Variable) -> cp.Expression:
        """u · x̃, with the variable's sign, on which the DCP rules may rely."""
        expr = _times(self.units.of_variable[variable.id], self.scaled_variables[variable.id])
        if (variable.is_nonneg(), variable.is_nonpos()) == (expr.is_nonneg(), expr.is_nonpos()):
            return expr
        return cx.nonneg_wrap(expr) if variable.is_nonneg() else cx.nonpos_wrap(expr)

    def _atom(self, atom: cx.Atom) -> cp.Expression:
        if self._as_written:
            return rebuilt(atom, self.rewrite)
        if isinstance(atom, cp.quad_over_lin):
            return self._quad_over_lin(atom)
        if isinstance(atom, cx.QuadForm) and atom.args[0].is_affine():
            return self._quad_form(atom)
        if isinstance(atom, cx.HuberAtom):
            return self._huber(atom)
        if isinstance(atom, cp.von_neumann_entr) and isinstance(atom.args[0], cp.Variable):
            return self._von_neumann_entropy(atom)
        if type(atom) is cp.log:
            return self._log(atom)
        degree = 1.0 if isinstance(atom, HOMOGENEOUS) else exponent(atom)
        if degree is None:
            return rebuilt(atom, self.rewrite)
        return self._homogeneous(atom, degree)

    def _homogeneous(self, atom: cx.Atom, degree: float) -> cp.Expression:
        s = unit_for(self.magnitudes.local(*atom.args).max())
        return _times(s**degree, rebuilt(atom, lambda argument: self._divided(argument, s)))

    def _quad_over_lin(self, atom: cx.Atom) -> cp.Expression:
        a, b = atom.args
        s = unit_for(float(np.linalg.norm(self.magnitudes.local(a))))
        t = unit_for(float(np.linalg.norm(self.magnitudes.local(b))))
        return _times(s * s / t, atom.copy([self._divided(a, s), self._divided(b, t)]))

    def _quad_form(self, atom: cx.Atom) -> cp.Expression:
        a = atom.args[0]
        Q = atom.args[1].value
        s = unit_for(self.magnitudes.local(a).sum())
        w = unit_for(np.abs(Q.diagonal()).mean())
        return _times(s * s * w, cp.quad_form(self._divided(a, s), Q / w, assume_PSD=True))

    def _huber(self, atom: cx.Atom) -> cp.Expression:
        a = atom.args[0]
        s = unit_for(self.magnitudes.local(a).max())
        return _times(s * s, cp.huber(self._divided(a, s), atom.M.value / s))

    def _von_neumann_entropy(self, atom: cx.Atom) -> cp.Expression:
        """The unit must come out of the atom, since CVXPY does not see that u X̃ is Hermitian."""
        key = atom.args[0].id
        u = self.units.of_variable[key]
        X = self.scaled_variables[key]
        trace = cp.real(cp.trace(X)) if X.is_complex() else cp.trace(X)
        return u * atom.copy([X]) - u * np.log(u) * trace

    def _log(self, atom: cx.Atom) -> cp.Expression:
        """Here each entry has its s."""
        a = atom.args[0]
        s = powers_of_two(self.magnitudes.typical(a))
        return cp.log(cp.multiply(1 / s, self.rewrite(a))) + np.log(s)

    def _divided(self, argument: cp.Expression, size: float) -> cp.Expression:
        return _times(1 / size, self.rewrite(argument))


def _times(factor: float, expr: cp.Expression) -> cp.Expression:
    return expr if factor == 1 else factor * expr


def _variables_in_perspectives(roots: list[Root]) -> set[int]:
    """`perspective` keeps a second expression of its variables, in which none can be replaced."""
    atoms = (node for node in nodes(roots) if isinstance(node, cx.PerspectiveAtom))
    return {variable.id for atom in atoms for variable in atom.variables()}


def _scaled_variable(variable: cp.Variable, geometry: Geometry) -> cp.Variable:
    """Its signs, bounds and cones are left to the statement's constraints."""
    if variable.id in geometry.hermitian and not variable.attributes["diag"]:
        kind = {"hermitian": True} if variable.is_complex() else {"symmetric": True}
    else:
        kind = {"complex": variable.is_complex() and not variable.is_imag()}
    return cp.Variable(variable.shape, **kind, **other_attributes(variable))
