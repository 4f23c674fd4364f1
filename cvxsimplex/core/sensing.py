"""The measurement vectors of phase retrieval: the rows of a matrix X, which need not be formed."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.linalg import LinearOperator

from cvxsimplex.core.arrays import Array, Indices


def intensities(images: Array) -> Array:
    """The squared magnitude of each entry."""
    return (images * images.conj()).real


class Sensing(ABC):
    """X, real or complex, whose columns have a mean square of about one. Signals are in rows."""

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def is_complex(self) -> bool: ...

    @property
    def field(self) -> type:
        return complex if self.is_complex else float

    @abstractmethod
    def images(self, signals: Array) -> Array:
        """Xβ for each row β."""

    @abstractmethod
    def correlations(self, images: Array) -> Array:
        """Xᴴr for each row r."""

    @abstractmethod
    def weighted_norms(self, weights: Array) -> Array:
        """Σᵢ weightsᵢ |Xᵢⱼ|² for each column j, or its expectation."""

    @abstractmethod
    def restrict(self, columns: Indices) -> "Sensing": ...

    def image(self, signal: Array) -> Array:
        return self.images(signal[None])[0]

    def correlation(self, image: Array) -> Array:
        return self.correlations(image[None])[0]


@dataclass(frozen=True, eq=False)
class FormedSensing(Sensing):
    matrix: Array

    @property
    def shape(self) -> tuple[int, int]:
        n, d = self.matrix.shape
        return n, d

    @property
    def is_complex(self) -> bool:
        return np.iscomplexobj(self.matrix)

    def images(self, signals: Array) -> Array:
        return signals @ self.matrix.T

    def correlations(self, images: Array) -> Array:
        return (images.conj() @ self.matrix).conj()

    def weighted_norms(self, weights: Array) -> Array:
        parts = (self.matrix.real, self.matrix.imag) if self.is_complex else (self.matrix,)
        return np.sum([np.einsum("i,ij,ij->j", weights, part, part) for part in parts], axis=0)

    def restrict(self, columns: Indices) -> "FormedSensing":
        return FormedSensing(self.matrix[:, columns])


@dataclass(frozen=True, eq=False)
class OperatorSensing(Sensing):
    """Some `columns` of operator / scale. A product takes one vector at a time."""

    operator: LinearOperator
    scale: float
    columns: Indices
    dtype: type

    @property
    def shape(self) -> tuple[int, int]:
        return self.operator.shape[0], self.columns.size

    @property
    def is_complex(self) -> bool:
        return self.dtype is complex

    def images(self, signals: Array) -> Array:
        images: Array = np.empty((len(signals), self.shape[0]), self.dtype)
        for image, signal in zip(images, signals):
            whole: Array = np.zeros(self.operator.shape[1], self.dtype)
            whole[self.columns] = signal / self.scale
            image[:] = self.operator.matvec(whole)
        return images

    def correlations(self, images: Array) -> Array:
        rows = [self.operator.rmatvec(image)[self.columns] for image in images]
        return np.array(rows, self.dtype) / self.scale

    def weighted_norms(self, weights: Array) -> Array:
        return np.full(self.columns.size, weights.sum())

    def restrict(self, columns: Indices) -> "OperatorSensing":
        return replace(self, columns=self.columns[columns])
