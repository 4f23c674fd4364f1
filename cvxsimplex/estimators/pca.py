"""Sparse principal components."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import validate_data

from cvxsimplex.core.arrays import Array, dense, is_mostly_filled
from cvxsimplex.core.definiteness import is_semidefinite
from cvxsimplex.estimators.inputs import new_data, remember_columns, validated
from cvxsimplex.inputs.arrays import as_hermitian
from cvxsimplex.inputs.labels import in_order_of
from cvxsimplex.inputs.numbers import as_count
from cvxsimplex.solvers.factored.sparse_pca import Covariance, automatic_component, best_component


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

    Attributes:
        components_: The components, as rows, each with its largest entry positive.
        explained_variance_: The variance that each adds to the ones before it.
        explained_variance_ratio_: The same, over the total variance.
        mean_: The mean of each feature; zero after `fit_covariance`.
    """

    def __init__(self, n_components: int = 1, max_nonzeros: Any = None) -> None:
        self.n_components = n_components
        self.max_nonzeros = max_nonzeros

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to samples in the rows of X, without forming their covariance."""
        frame = X
        X = validated(self, X, accept_sparse=["csc"], ensure_min_samples=2)
        n, d = X.shape
        mean = np.asarray(X.mean(axis=0)).ravel()
        if sp.issparse(X) and not is_mostly_filled(X):  # centring would fill X in
            S = Covariance(
                sp.csc_array(X) / np.sqrt(n - 1), True, mean[:, None] * np.sqrt(n / (n - 1))
            )
        else:
            root = np.subtract(dense(X), mean, order="F")
            rounded = np.flatnonzero(np.abs(root[0]) <= 1e-12 * np.abs(mean))
            root[:, rounded[np.ptp(root[:, rounded], axis=0) == 0]] = 0.0  # constant features
            root /= np.sqrt(n - 1)
            S = Covariance(
                root.T @ root if d < min(n, 2000) else root, d >= min(n, 2000), np.empty((d, 0))
            )
        return self._fit(S, n, mean, frame)

    def fit_covariance(self, S: Any, n_samples: int | None = None) -> Self:
        """Fit to a covariance or correlation matrix, from `n_samples` if that is known."""
        frame = S
        S = as_hermitian("S", in_order_of(getattr(S, "columns", None), "the rows of S", S))
        # Printed correlations are rounded, and a wide matrix is checked only on its leading block.
        block = S[:2000, :2000]
        if (
            np.iscomplexobj(S)
            or S.diagonal().min() < 0
            or not is_semidefinite(block, 1e6 * block.diagonal())
        ):
            raise ValueError("S must be a covariance: real and positive semidefinite.")
        validate_data(self, frame if hasattr(frame, "columns") else S, skip_check_array=True)
        n = None if n_samples is None else as_count("n_samples", n_samples, least=2)
        return self._fit(Covariance(S, False, np.empty((len(S), 0))), n, np.zeros(len(S)), frame)

    def _fit(self, S: Covariance, n_samples: int | None, mean: Array, frame: Any) -> Self:
        count, total = as_count("n_components", self.n_components), S.diagonal.sum()
        if count > mean.size:
            raise ValueError(f"n_components must be at most n_features = {mean.size}, not {count}.")
        limits = (
            list(self.max_nonzeros) if np.ndim(self.max_nonzeros) else [self.max_nonzeros] * count
        )
        if len(limits) != count:
            raise ValueError(
                f"max_nonzeros must be one number, or one for each of {count} components."
            )
        components: list[Array] = []
        variances = []
        for limit in [None if own is None else as_count("max_nonzeros", own) for own in limits]:
            S = S.without(components[-1]) if components else S
            u, variance = (
                automatic_component(S, n_samples) if limit is None else best_component(S, limit)
            )
            components.append(u * np.sign(u[np.abs(u).argmax()]) + 0.0)
            variances.append(max(variance, 0.0))
        self.components_, self.explained_variance_ = np.array(components), np.array(variances)
        self.explained_variance_ratio_ = self.explained_variance_ / (total or 1.0)
        self.mean_, self._n_features_out = mean, count
        remember_columns(self, frame)
        return self

    def transform(self, X: Any) -> Array:
        """The scores `(X − mean_) @ components_.T`."""
        X = new_data(self, X)
        if sp.issparse(X):
            return X @ self.components_.T - self.mean_ @ self.components_.T
        return (X - self.mean_) @ self.components_.T

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
