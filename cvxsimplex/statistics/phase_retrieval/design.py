"""The user's X as a `Sensing` whose columns have a mean square of one."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator

from cvxsimplex.core.arrays import Array, Coefficients, Matrix
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.sensing import FormedSensing, OperatorSensing, Sensing, intensities
from cvxsimplex.inputs.arrays import as_array, require_finite

_MAX_FORMED = 2**24  # entries, up to which an operator is stored as a matrix
_STRONG_ROW = 1.5  # times the median length
_MAX_SCALINGS = 4  # of the columns, with the rows in between
_ADJOINT_ERROR = 1e-3  # relative; single precision stays under it


@dataclass(frozen=True, eq=False)
class ScaledDesign:
    """X = diag(row_scales) · sensing · diag(column_scales)."""

    sensing: Sensing
    row_scales: Coefficients
    column_scales: Array

    @classmethod
    def of(cls, X: Matrix | LinearOperator) -> "ScaledDesign":
        n, d = X.shape
        if isinstance(X, LinearOperator) and n * d > _MAX_FORMED:
            return _matrix_free(X)
        return _equilibrated(formed(X))


def _equilibrated(matrix: Array) -> ScaledDesign:
    """Strong rows would decide the fit alone. Weak ones stay as they are, or their noise would."""
    n, d = matrix.shape
    scaled = matrix.copy(order="F")
    row_scales = np.ones(n)
    column_scales = np.ones(d)
    for number in range(1, _MAX_SCALINGS + 1):
        of_columns = np.sqrt(FormedSensing(scaled).weighted_norms(np.full(n, 1 / n)))
        of_columns[of_columns == 0] = 1.0
        scaled /= of_columns
        column_scales *= of_columns
        lengths = np.sqrt(FormedSensing(scaled.T).weighted_norms(np.ones(d)))
        ceiling = _STRONG_ROW * np.median(lengths[lengths > 0]) if lengths.any() else 1.0
        if lengths.max() <= ceiling or number == _MAX_SCALINGS:
            break
        of_rows = np.maximum(lengths / ceiling, 1.0)
        scaled /= of_rows[:, None]
        row_scales *= of_rows
    return ScaledDesign(FormedSensing(scaled), row_scales, column_scales)


def formed(X: Matrix | LinearOperator) -> Array:
    n, d = X.shape
    require_memory(
        f"Phase retrieval with X of shape {X.shape}",
        np.result_type(X.dtype, float).itemsize * n * d,
    )
    return as_array("X", X, complex_ok=True, finite=isinstance(X, LinearOperator))


def _matrix_free(X: LinearOperator) -> ScaledDesign:
    """The columns share one scale, which is read from the image of random signs."""
    n, d = X.shape
    rng = np.random.default_rng(0)
    signs = rng.choice([-1.0, 1.0], d).astype(X.dtype)
    image = X.matvec(signs)
    require_finite("X", image)
    _require_adjoint(X, signs, image)
    scale = np.sqrt(intensities(image).sum() / (n * d)) or 1.0
    dtype = complex if np.iscomplexobj(image) else float
    return ScaledDesign(OperatorSensing(X, scale, np.arange(d), dtype), 1.0, np.full(d, scale))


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
