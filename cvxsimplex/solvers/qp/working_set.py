"""The variables of a standard form that the kernel sees, with their Gram matrix and its factor."""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.solvers.qp import kernel
from cvxsimplex.solvers.qp.hessian import Hessian
from cvxsimplex.solvers.qp.standard_form import StandardForm
from cvxsimplex.solvers.qp.workspace import VECTOR_ROWS

# Storage is a multiple of the size that is needed, and a smaller one once its square is large.
_GROWTH_IF_SMALL = 3
_GROWTH_IF_LARGE = 1.25
_LARGE = 1000  # variables


class WorkingSet:
    """All the slacks, then some segments in the order in which they came. The others are zero.

    Attributes:
        variables: Their numbers in the standard form.
        z: Their values.
        rows: Their columns of the equality rows.
        basis: The places of the basic variables among them.
        gram: Their Hessian in z, in the top left corner of a larger array.
        scratch: For the kernel, on these variables or any fewer.
    """

    rows: Array
    scratch: Array

    def __init__(
        self,
        form: StandardForm,
        loss: Quadratic,
        z: Array,
        basis: Indices,
        extra: Indices,
        max_support: int,
    ) -> None:
        """Take the variables that z and its basis use, and `extra`, all in the form's numbering."""
        n_slacks = form.n_slacks
        self._form = form
        self._max_support = max_support
        self._hessian = Hessian(loss)
        chosen = variables_in_use(z, n_slacks, basis, extra)
        self.variables = chosen[:n_slacks]
        self.z = z[:n_slacks]
        self.gram: Array = np.zeros((n_slacks, n_slacks))
        self._factor = self.gram
        self._free = chosen[:0]
        self._n_free = 0
        self.extend(chosen[n_slacks:])
        self.z[:] = z[chosen]
        self.basis: Indices = np.searchsorted(chosen, basis)

    def point(self) -> Array:
        return self._form.point(self.variables, self.z)

    def descend(self, norms: Array, linear: Array) -> bool:
        """Call the kernel once, and say whether it finished. The arrays cover all variables."""
        form = self._form
        variables = self.variables
        status, self._n_free = kernel.minimize(
            self.gram, norms[variables], linear[variables], self.rows, form.rhs,
            form.lower[variables], form.upper[variables], self.z, self.basis,
            self._free, self._n_free, self._factor, self.scratch, False,
        )  # fmt: skip
        return status == kernel.SOLVED

    def extend(self, new: Indices) -> None:
        """Add segments, at zero. The factor stays valid."""
        if max(int(np.count_nonzero(self.z)), new.size) > self._max_support:
            raise Declined(f"the solution has more than {self._max_support} nonzeros")
        form = self._form
        n_slacks = form.n_slacks
        start = self.variables.size
        stop = start + new.size
        if stop > len(self.gram):
            self._reserve(stop)
        new_rows = self._hessian.extend(form.owner[new - n_slacks]) * form.unit**2
        self.gram[start:stop, :n_slacks] = 0.0
        self.gram[start:stop, n_slacks:stop] = new_rows
        self.gram[:start, start:stop] = self.gram[start:stop, :start].T
        self.variables = np.concatenate([self.variables, new])
        self.z = np.concatenate([self.z, np.zeros(new.size)])
        self.rows = form.rows.take(self.variables, axis=1)

    def move_to(self, form: StandardForm, z: Array, basis: Indices) -> None:
        """To another point, of a form with the same rows. The Gram matrix is kept."""
        self._form = form
        is_new = z != 0
        is_new[basis] = True
        is_new[self.variables] = False
        if is_new.any():
            self.extend(np.flatnonzero(is_new))
        self.z = z[self.variables]
        self.basis = (self.variables == basis[:, None]).argmax(axis=1)
        self._n_free = 0

    def hessian_product(self) -> Array:
        """The Hessian in z times the point, for all the variables of the form."""
        form = self._form
        product = self._hessian.times(self.z[form.n_slacks :] * form.unit**2, form.dim)
        if form.n_variables == form.dim:
            return product
        return np.concatenate([np.zeros(form.n_slacks), product[form.owner]])

    def switch_to(self, loss: Quadratic) -> None:
        """Go on with another form of the same loss."""
        columns = self._hessian.columns
        self._hessian = Hessian(loss)
        self._hessian.extend(columns)

    def _reserve(self, n_needed: int) -> None:
        growth = _GROWTH_IF_SMALL if n_needed < _LARGE else _GROWTH_IF_LARGE
        capacity = min(int(growth * n_needed), self._form.n_variables)
        n_free = self._n_free
        self.gram = _enlarged(self.gram, self.variables.size, capacity)
        self._factor = _enlarged(self._factor, n_free, capacity)
        unused = np.empty(capacity - n_free, dtype=np.intp)
        self._free = np.concatenate([self._free[:n_free], unused])
        self.scratch = np.empty((VECTOR_ROWS + self._form.rhs.size, capacity + 1))


def variables_in_use(z: Array, n_slacks: int, *others: Indices) -> Indices:
    """The places of the slacks, of the nonzeros of z, and `others`, in increasing order."""
    is_used = z != 0
    is_used[:n_slacks] = True
    for places in others:
        is_used[places] = True
    return np.flatnonzero(is_used)


def _enlarged(matrix: Array, n_kept: int, capacity: int) -> Array:
    larger = np.empty((capacity, capacity))
    larger[:n_kept, :n_kept] = matrix[:n_kept, :n_kept]
    return larger
