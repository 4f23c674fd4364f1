"""Starting atoms for the attempts at sparse phase retrieval.

A column of the support has a large marginal Σᵢ a(yᵢ) |xᵢⱼ|², for the amplitudes a(y). So the first
start has one-sparse atoms at the best columns, and each later one draws from a longer list of them.

Where all |xᵢⱼ| are equal, as under phase masks, the marginals are too. The list is then that of the
columns whose own one-sparse start does best in a few steps of hard thresholding.

An operator has no columns to read. Its starts are reflections from random points. Those stall on
a very sparse signal, so the second start is a screened one where that is affordable.
"""

import math
from collections.abc import Iterator
from itertools import count, cycle

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.mixed_norm import unit_columns
from cvxsimplex.core.options import Options
from cvxsimplex.core.sensing import FormedSensing, Sensing
from cvxsimplex.solvers.factored.amplitudes import amplitudes
from cvxsimplex.solvers.factored.reflections import reflect

_REAL_RANK = 8  # one-sparse atoms in a start
_COMPLEX_RANK = 32
_FLAT = 0.1  # of the spread that the marginals of normal columns have by chance

_SCREENING_WORK = 2e9  # starts × entries of X
_SCREENED_SIZES = (3, 6, 10, 15, 20)  # nonzeros kept in each step
_VERY_SPARSE_SIZES = (3, 4, 5, 6, 6)  # the same, for an operator
_SURVIVORS = 0.5  # of the starts, after each step
_THRESHOLDING_STEP = 1.5  # the size of the gradient step before each thresholding
_LEAST_SURVIVORS = 48  # so that there are starts for every attempt
_SAME_START = 0.9  # a cosine
_COPIES = 2  # of one start, so that the second can confirm the first

_THRESHOLD_MULTIPLES = (1.0, 1.6, 1.4)  # by turns; fewer masks suit a larger one
_MAX_OPERATOR_ENTRIES = 3e8  # for screening all its columns
_BATCH_ENTRIES = 1e6  # of the images that are held at once


def starts(X: Sensing, y: Array, rng: np.random.Generator, options: Options) -> Iterator[Array]:
    """Atoms in rows, without end. A y of NaN does not count."""
    y = np.where(np.isnan(y), 1.0, y)
    if not isinstance(X, FormedSensing):
        return _matrix_free_starts(X, y, rng, options)
    if has_flat_marginals(X, y):
        return _screened_starts(X, y, rng, options)
    marginals = X.weighted_norms(amplitudes(y, X.is_complex))
    return _one_sparse_starts(X, np.argsort(-marginals), rng)


def has_flat_marginals(X: Sensing, y: Array) -> bool:
    centred = y - y.mean()
    return bool(X.weighted_norms(centred).std() <= _FLAT * np.linalg.norm(centred))


def _one_sparse_starts(X: Sensing, ranking: Indices, rng: np.random.Generator) -> Iterator[Array]:
    rank = min(_COMPLEX_RANK if X.is_complex else _REAL_RANK, ranking.size)
    yield _one_sparse(X, ranking[:rank]) / np.sqrt(rank)
    for multiple in count(2):
        columns = rng.choice(ranking[: rank * multiple], rank, replace=False)
        yield _one_sparse(X, columns) / np.sqrt(rank)


def _one_sparse(X: Sensing, columns: Indices) -> Array:
    return unit_columns(X.shape[1], columns).T.astype(X.field)


def _screened_starts(
    X: Sensing, y: Array, rng: np.random.Generator, options: Options
) -> Iterator[Array]:
    n, d = X.shape
    n_starts = min(d, int(_SCREENING_WORK / (n * d)) + _LEAST_SURVIVORS)
    targets = np.sqrt(np.maximum(y, 0.0))
    while True:
        columns = rng.permutation(d)[:n_starts]
        signals = _screened(X, targets, columns, _SCREENED_SIZES, _LEAST_SURVIVORS, options)
        cosines = np.abs(signals @ signals.conj().T)
        n_earlier_copies = np.tril(cosines > _SAME_START, -1).sum(axis=1)
        for signal in signals[n_earlier_copies < _COPIES]:
            yield signal[None]


def _screened(
    X: Sensing,
    targets: Array,
    columns: Indices,
    sizes: tuple[int, ...],
    least: int,
    options: Options,
) -> Array:
    """The signals that survive, at length one, and the best first."""
    signals = _one_sparse(X, columns)
    images = X.images(signals)
    for size in sizes:
        gradients = X.correlations(images - targets * np.sign(images)) / targets.size
        signals = signals - _THRESHOLDING_STEP * gradients
        _keep_largest(signals, size)
        images = X.images(signals)
        best = np.argsort(-_agreement(images, targets))[
            : max(int(_SURVIVORS * len(signals)), least)
        ]
        signals = signals[best]
        images = images[best]
        if options.expired:
            break
    return signals / _lengths(signals)[:, None]


def _agreement(images: Array, targets: Array) -> Array:
    magnitudes = np.abs(images)
    return magnitudes @ targets / _lengths(magnitudes)


def _lengths(rows: Array) -> Array:
    lengths = np.linalg.norm(rows, axis=1)
    return np.where(lengths > 0, lengths, 1.0)


def _keep_largest(signals: Array, size: int) -> None:
    if size < signals.shape[1]:
        smallest = np.argpartition(-np.abs(signals), size, axis=1)[:, size:]
        np.put_along_axis(signals, smallest, 0.0, axis=1)


def _matrix_free_starts(
    X: Sensing, y: Array, rng: np.random.Generator, options: Options
) -> Iterator[Array]:
    targets = np.sqrt(np.maximum(y, 0.0))
    for number, multiple in enumerate(cycle(_THRESHOLD_MULTIPLES)):
        if number == 1 and math.prod(X.shape) <= _MAX_OPERATOR_ENTRIES:
            yield _best_screened(X, targets, options)
        start = X.correlation(rng.standard_normal(y.size))
        yield reflect(X, targets, start, multiple, options)[None]


def _best_screened(X: Sensing, targets: Array, options: Options) -> Array:
    """Of all the columns, a batch at a time."""
    n, d = X.shape
    best = _one_sparse(X, np.zeros(1, np.intp))
    for columns in np.array_split(np.arange(d), min(d, math.ceil(n * d / _BATCH_ENTRIES))):
        pair = np.vstack([best, _screened(X, targets, columns, _VERY_SPARSE_SIZES, 1, options)[:1]])
        best = pair[[_agreement(X.images(pair), targets).argmax()]]
        if options.expired:
            break
    return best
