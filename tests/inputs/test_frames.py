"""Masked arrays, polars frames and doubtful indexes give the clean result, or name the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from references import builder, regression

import cvxsimplex as cs
from cvxsimplex.estimators import (
    MixtureDensity,
    SimplexRegression,
    SparsePCA,
    SparsePhaseRetrieval,
    StateTomography,
)

X, y, _ = regression(0, 60, 10)
NAMES = list("abcdefghij")
GRID = [0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 2]
PATH = cs.path(*builder()(X, y), GRID)
WITH_Y = {
    "simplex_lstsq": cs.simplex_lstsq,
    "many targets": lambda X, y: cs.simplex_lstsq(X, y if hasattr(y, "name") else y[:, None]),
    "mixture_weights": lambda X, y: cs.mixture_weights(X * X, y * y),
    "select": lambda X, y: cs.select(PATH, X, y).solution,
    "cross_validate": lambda X, y: cs.cross_validate(builder(), X, y, GRID[:3], cv=2).solution,
    "SimplexRegression": lambda X, y: SimplexRegression().fit(X, y).coef_,
    "sample_weight": lambda X, w: SimplexRegression().fit(X, y, w * w).coef_,
    "score": lambda X, y: SimplexRegression().fit(X, np.ones(60)).score(X, y),
    "SparsePhaseRetrieval": lambda X, y: SparsePhaseRetrieval().fit(X, y * y).coef_,
}
WITHOUT_Y = {
    "SparsePCA": lambda X, _: SparsePCA().fit(X).components_,
    "MixtureDensity": lambda X, _: MixtureDensity(n_centers=10).fit(X).weights_,
}
CALLS = WITH_Y | WITHOUT_Y
pytestmark = pytest.mark.filterwarnings("ignore::cvxsimplex.ModelWarning")


def masked(array):
    return np.ma.masked_array(array, np.arange(array.size).reshape(array.shape) == 1)


@pytest.mark.parametrize("name", CALLS)
def test_masks(name):
    call = CALLS[name]
    np.testing.assert_allclose(call(np.ma.masked_array(X), np.ma.masked_array(y)), call(X, y))
    for data in [(masked(X), y), (X, masked(y))][: 1 + (name in WITH_Y)]:
        with pytest.raises(ValueError, match="masked"):
            call(*data)


@pytest.mark.parametrize(
    "call",
    [
        lambda: MixtureDensity().fit(masked(y)),
        lambda: SimplexRegression().fit(X, y).predict(masked(X)),
        lambda: SimplexRegression().fit(list(masked(X)), y),
        lambda: SparsePCA().fit(X).transform(masked(X)),
        lambda: SparsePCA().fit_covariance(masked(X.T @ X)),
        lambda: StateTomography().fit(list("XYZ"), masked(np.zeros(3))),
        lambda: cs.project_simplex(masked(y)),
        lambda: cs.project_spectraplex(masked(np.eye(3))),
    ],
)
def test_masks_elsewhere(call):
    with pytest.raises(ValueError, match="masked"):
        call()


@pytest.mark.parametrize("name", CALLS)
def test_polars(name):
    found = CALLS[name](pl.DataFrame(X, NAMES), pl.Series(y))
    np.testing.assert_allclose(np.ravel(found), np.ravel(CALLS[name](X, y)), atol=1e-9)


@pytest.mark.parametrize("first", [pl.DataFrame, pd.DataFrame])
@pytest.mark.parametrize("second", [pl.DataFrame, pd.DataFrame])
def test_columns_are_matched_by_name(first, second):
    frame, turned = first(dict(zip(NAMES, X.T))), second(dict(zip(NAMES[::-1], X.T[::-1])))
    fit = SimplexRegression().fit(frame, y)
    np.testing.assert_allclose(fit.predict(turned), X @ fit.coef_)
    np.testing.assert_array_equal(MixtureDensity(means=turned, scales=1).fit(frame).means_, X)
    held = [cs.select(PATH, frame, y, holdout=(own, y)).scores for own in (frame, turned)]
    np.testing.assert_allclose(*held)


@pytest.mark.parametrize("name", WITH_Y)
def test_indexes(name):
    call, order = WITH_Y[name], np.random.default_rng(0).permutation(60)
    for rows, labels in [(order, range(60)), (range(60), order)]:
        with pytest.raises(ValueError, match="by label or by position"):
            call(pd.DataFrame(X, rows), pd.Series(y, labels))
    by_label = pd.DataFrame(X, order + 1), pd.Series(y, order + 1).sort_index()
    by_position = pd.DataFrame(X, order + 100), pd.Series(y)
    for data in (by_label, by_position):
        np.testing.assert_allclose(np.ravel(call(*data)), np.ravel(call(X, y)), atol=1e-9)
