"""The solution x of (H + ρ) x = r, for the Hessian H of a quadratic in a Hermitian matrix.

For tensor products of effects, H is a Kronecker product of one small Gram matrix for each axis, and
so are its eigenvectors. Any other H is formed, on the real coordinates Re B + Im B.
"""

from abc import ABC, abstractmethod
from functools import reduce

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.linalg.blas import dsyrk, dtrsv

from cvxsimplex.core.arrays import Array, Matrix, dense, hermitian_part
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.effects import TensorOperator, along_axes
from cvxsimplex.core.operators import MatrixDesign, Mixed, Operator, RankOneOperator
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import LeastSquares, Quadratic

_MAX_FORMED_SIDE = 64  # of a matrix whose Hessian is formed
_MAX_AXIS = 1024  # entries of one subsystem, whose Gram matrix is decomposed
_ROWS_AT_ONCE = 1000
_RANK_CUTOFF = 1e-9  # of the largest eigenvalue


class Resolvent(ABC):
    """Attributes:
    curvature: A typical eigenvalue of H.
    """

    curvature: float

    @abstractmethod
    def set_shift(self, rho: float) -> None: ...

    @abstractmethod
    def __call__(self, r: Array) -> Array: ...


def has_resolvent(loss: Quadratic, domain: SpectraplexDomain) -> bool:
    operators = [term.operator for _, term in loss.terms if isinstance(term, LeastSquares)]
    if not operators or len(operators) < len(loss.terms) or np.ndim(loss.ridge):
        return False
    is_small = domain.dim <= _MAX_FORMED_SIDE
    return tensor_term(loss) is not None or (is_small and all(map(_may_be_skewed, operators)))


def resolvent_of(loss: Quadratic, domain: SpectraplexDomain, options: Options) -> Resolvent:
    if (term := tensor_term(loss)) is not None:
        return _ByAxes(*term, float(loss.ridge))
    return _Formed(loss, domain, options)


def tensor_term(loss: Quadratic) -> tuple[float, TensorOperator] | None:
    """The weight and the operator of its only term, if that has the Kronecker form."""
    if len(loss.terms) != 1:
        return None
    ((weight, term),) = loss.terms
    operator = term.operator if isinstance(term, LeastSquares) else None
    if not isinstance(operator, TensorOperator):
        return None
    mixes_parts = not operator.is_complex and any(np.imag(s).any() for s in operator.stacks)
    is_small = max(matrix.shape[1] for matrix in operator.axis_matrices) <= _MAX_AXIS
    return (weight, operator) if is_small and not mixes_parts else None


def _may_be_skewed(operator: Operator) -> bool:
    """Pauli matrices are orthogonal, so gradient steps on them need no help."""
    inner = operator.inner if isinstance(operator, Mixed) else operator
    return isinstance(inner, MatrixDesign | TensorOperator | RankOneOperator)


class _ByAxes(Resolvent):
    def __init__(self, weight: float, operator: TensorOperator, ridge: float) -> None:
        self._operator = operator
        pairs = [np.linalg.eigh(matrix.conj().T @ matrix) for matrix in operator.axis_matrices]
        self._from_eigenbasis = [vectors for _, vectors in pairs]
        self._to_eigenbasis = [vectors.conj().T for _, vectors in pairs]
        of_gram = reduce(np.kron, [values.clip(0) for values, _ in pairs])
        self._eigenvalues = 2 * (weight * of_gram + ridge)
        nonzero = self._eigenvalues[self._eigenvalues > _RANK_CUTOFF * self._eigenvalues.max()]
        self.curvature = float(np.exp(np.log(nonzero).mean())) if nonzero.size else 0.0

    def set_shift(self, rho: float) -> None:
        self._factors = 1 / (self._eigenvalues + rho)

    def __call__(self, r: Array) -> Array:
        scaled = self._factors * along_axes(self._to_eigenbasis, self._operator.grouped(r))
        return self._operator.ungrouped(along_axes(self._from_eigenbasis, scaled))


class _Formed(Resolvent):
    def __init__(self, loss: Quadratic, domain: SpectraplexDomain, options: Options) -> None:
        self._domain = domain
        size = domain.dim**2
        self._hessian = np.asfortranarray(2 * loss.ridge * np.eye(size))  # its upper triangle
        embedding = embedding_of_merged(domain)
        for weight, term in loss.terms:
            assert isinstance(term, LeastSquares)
            rows = _by_rows(term.operator.explicit())
            for first in range(0, rows.shape[0], _ROWS_AT_ONCE):
                options.require_time()
                block = dense(rows[first : first + _ROWS_AT_ONCE] @ embedding)
                dsyrk(2 * weight, block.T, 1.0, self._hessian, overwrite_c=True)
        self.curvature = float(np.median(self._hessian.diagonal()) or self._hessian.trace() / size)

    def set_shift(self, rho: float) -> None:
        shifted = self._hessian.copy(order="F")
        np.fill_diagonal(shifted, self._hessian.diagonal() + rho)
        self._factor, _ = scipy.linalg.cho_factor(shifted, overwrite_a=True, check_finite=False)

    def __call__(self, r: Array) -> Array:
        halfway = dtrsv(self._factor, merged(r), trans=True)
        return unmerged(dtrsv(self._factor, halfway), self._domain)


def _by_rows(matrix: Matrix) -> Matrix:
    return matrix if isinstance(matrix, np.ndarray) else sp.csr_array(matrix)


def merged(x: Array) -> Array:
    """Re B + Im B, flat. For Hermitian B that keeps all of B, and its inner products."""
    return (x.real + x.imag).ravel()


def unmerged(entries: Array, domain: SpectraplexDomain) -> Array:
    table = entries.reshape(domain.dim, domain.dim)
    return hermitian_part((1 + 1j) * table if domain.is_complex else table)


def embedding_of_merged(domain: SpectraplexDomain) -> sp.csr_array:
    """`unmerged` as a matrix, to the `coordinates` of B."""
    size = domain.dim**2
    identity = sp.eye_array(size, format="csr")
    mirror = identity[np.arange(size).reshape(domain.dim, -1).T.ravel()]
    if not domain.is_complex:
        return sp.csr_array((identity + mirror) / 2)
    real, imaginary = np.eye(2)[:, :, None] / 2  # their places alternate
    return sp.csr_array(sp.kron(identity + mirror, real) + sp.kron(identity - mirror, imaginary))
