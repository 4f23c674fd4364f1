"""The user's X as a `Sensing` whose columns have a mean square of one."""

import numpy as np
from scipy.sparse.linalg import LinearOperator

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.sensing import FormedSensing, OperatorSensing, Sensing, intensities
from cvxsimplex.inputs.arrays import as_array, require_finite

_MAX_FORMED = 2**24  # entries, up to which an operator is stored as a matrix
_ADJOINT_ERROR = 1e-3  # relative; single precision stays under it


def scaled_sensing(X: Matrix | LinearOperator) -> tuple[Sensing, Array]:
    """X with each column divided by a scale, and those scales."""
    n, d = X.shape
    if isinstance(X, LinearOperator) and n * d > _MAX_FORMED:
        return _matrix_free(X)
    matrix = formed(X)
    scales = np.sqrt(FormedSensing(matrix).weighted_norms(np.full(n, 1 / n)))
    scales[scales == 0] = 1.0
    return FormedSensing(np.divide(matrix, scales, order="F")), scales


def formed(X: Matrix | LinearOperator) -> Array:
    n, d = X.shape
    require_memory(
        f"Phase retrieval with X of shape {X.shape}",
        np.result_type(X.dtype, float).itemsize * n * d,
    )
    return as_array("X", X, complex_ok=True, finite=isinstance(X, LinearOperator))


def _matrix_free(X: LinearOperator) -> tuple[Sensing, Array]:
    """The columns share one scale, which is read from the image of random signs."""
    n, d = X.shape
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], d).astype(X.dtype)
    image = X.matvec(signs)
    require_finite("X", image)
    _require_adjoint(X, signs, image)
    scale = np.sqrt(intensities(image).sum() / (n * d)) or 1.0
    dtype = complex if np.iscomplexobj(image) else float
    return OperatorSensing(X, scale, np.arange(d), dtype), np.full(d, scale)


def _require_adjoint(X: LinearOperator, signal: Array, image: Array) -> None:
    """Check ⟨Xβ, Xβ⟩ = ⟨β, XᴴXβ⟩, which an inverse FFT in place of the adjoint fails."""
    try:
        through_adjoint = np.vdot(signal, X.rmatvec(image))
    except NotImplementedError as error:
        raise InputError("An operator X of this size needs rmatvec, its adjoint.") from error
    squared_length = intensities(image).sum()
    if abs(through_adjoint - squared_length) > _ADJOINT_ERROR * squared_length:
        raise InputError(
            "X.rmatvec is not the adjoint of X.matvec: for a test vector b, |Xb|² is "
            f"{squared_length:.4g}, but b · X.rmatvec(Xb) is {through_adjoint:.4g}. "
            "With FFTs, use norm='ortho' both ways and conjugate the masks."
        )
