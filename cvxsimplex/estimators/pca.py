"""Sparse principal components."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from cvxsimplex.core.arrays import Array, SparseMatrix
from cvxsimplex.estimators.inputs import new_data, remember_columns, validated
from cvxsimplex.inputs.arrays import as_array, as_hermitian
from cvxsimplex.inputs.labels import in_order_of
from cvxsimplex.inputs.numbers import as_count
from cvxsimplex.solvers.factored.sparse_pca.covariance import Covariance
from cvxsimplex.statistics.pca.components import sparse_components
from cvxsimplex.statistics.pca.covariance import is_covariance, sample_covariance
from cvxsimplex.statistics.signs import with_largest_positive


class SparsePCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Unit vectors u with few nonzeros and large variance uᵀΣu.

    Each comes from soft-thresholded power steps from many one-sparse starts, exchanges of single
    entries, and a refit; it is a local optimum. Σ is then replaced by what is left after
    regression on that component's scores, so no variance is counted twice.

    Args:
        n_components: The number of components.
        max_nonzeros: The most nonzeros of each component, as one number or one for each. If
            None, it is chosen by extended BIC; for a covariance without `n_samples`, it is the
            least that keeps 90% of the leading eigenvalue.
        verbose: Whether a fit shows its progress.

    Attributes:
        components_: The components, as rows, each with its largest entry positive.
        explained_variance_: The variance that each adds to the ones before it.
        explained_variance_ratio_: The same, over the total variance.
        mean_: The mean of each feature; zero after `fit_covariance`.
    """

    def __init__(
        self,
        n_components: int = 1,
        max_nonzeros: int | Sequence[int | None] | None = None,
        *,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.max_nonzeros = max_nonzeros
        self.verbose = verbose

    def fit(self, X: ArrayLike | SparseMatrix, y: object = None) -> Self:
        """Fit to samples in the rows of X, without forming their covariance."""
        samples = validated(self, X, accept_sparse=["csc"], ensure_min_samples=2)
        mean = np.asarray(samples.mean(axis=0)).ravel()
        self._fit(sample_covariance(samples, mean), samples.shape[0], mean)
        remember_columns(self, X)
        return self

    def fit_covariance(self, S: ArrayLike, n_samples: int | None = None) -> Self:
        """Fit to a covariance or correlation matrix, from `n_samples` if that is known."""
        matrix = as_hermitian("S", in_order_of(getattr(S, "columns", None), "the rows of S", S))
        if not is_covariance(matrix):
            raise ValueError("S must be a covariance: real and positive semidefinite.")
        validate_data(self, S if hasattr(S, "columns") else matrix, skip_check_array=True)
        if n_samples is not None:
            n_samples = as_count("n_samples", n_samples, least=2)
        self._fit(Covariance.from_matrix(matrix, is_root=False), n_samples, np.zeros(len(matrix)))
        remember_columns(self, S)
        return self

    def _fit(self, S: Covariance, n_samples: int | None, mean: Array) -> None:
        components = sparse_components(S, self._sizes(S.n_features), n_samples, self.verbose)
        self.components_ = np.array([with_largest_positive(part.vector) for part in components])
        self.explained_variance_ = np.array([max(part.variance, 0.0) for part in components])
        self.explained_variance_ratio_ = self.explained_variance_ / (S.diagonal.sum() or 1.0)
        self.mean_ = mean
        self._n_features_out = len(components)

    def _sizes(self, n_features: int) -> list[int | None]:
        """`max_nonzeros`, checked, for each component."""
        count = as_count("n_components", self.n_components)
        if count > n_features:
            raise ValueError(
                f"n_components must be at most n_features = {n_features}, not {count}."
            )
        given: Any = self.max_nonzeros  # anything that NumPy takes for a number or a vector
        sizes = list(given) if np.ndim(given) else [given] * count
        if len(sizes) != count:
            raise ValueError(
                f"max_nonzeros must be one number, or one for each of {count} components."
            )
        return [None if size is None else as_count("max_nonzeros", size) for size in sizes]

    def transform(self, X: ArrayLike | SparseMatrix) -> Array:
        """The scores `(X − mean_) @ components_.T`."""
        samples = new_data(self, X)
        if sp.issparse(samples):  # centring would fill them in
            return samples @ self.components_.T - self.mean_ @ self.components_.T
        return (samples - self.mean_) @ self.components_.T

    def inverse_transform(self, X: ArrayLike) -> Array:
        """The samples that scores X stand for: `X @ pinv(components_).T + mean_`.

        Sparse components are not orthogonal, so this is the projection on their span. Its
        `transform` is X again.
        """
        check_is_fitted(self)
        scores = as_array("X", X, (2,))
        if scores.shape[1] != len(self.components_):
            raise ValueError(f"X must hold {len(self.components_)} scores in each row.")
        return scores @ np.linalg.pinv(self.components_).T + self.mean_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
