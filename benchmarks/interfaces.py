"""Each feature through each interface, at a usual size and with about ten times the data."""

from functools import partial

import cvxpy as cp
import numpy as np
from harness import Growth, benchmark, timed
from matrices import measured
from tomography import draw_counts, random_state

import cvxsimplex as cs
from cvxsimplex import estimators

CASES = {}


def case(work, usual, larger):
    """Register a function from a generator and a size to the call to time."""
    return lambda function: CASES.setdefault(work, (function, usual, larger))


def spectra(rng, n, p, n_targets=None):
    """Smooth positive columns with a heavy-tailed noise: unlike any data that was tuned on."""
    X = np.abs(np.cumsum(rng.standard_normal((n, p)), axis=0)) / np.sqrt(n) + rng.random((n, p))
    Y = X @ rng.dirichlet(np.full(p, 3 / p), n_targets or 1).T
    Y += 0.02 * rng.standard_t(5, Y.shape)
    return X, Y if n_targets else Y[:, 0]


def penalised(X, y):
    x, lam = cp.Variable(X.shape[1]), cp.Parameter(nonneg=True)
    loss = cp.sum_squares(X @ x - y) / len(y)
    return cp.Problem(cp.Minimize(loss + lam * cs.neg_l2(x)), [cs.Simplex(x)]), lam


def declared(X, y, penalty=lambda x: 0, limits=lambda x: [], loss=cp.sum_squares, **options):
    x = cp.Variable(X.shape[1])
    objective = cp.Minimize(loss(X @ x - y) / len(y) + penalty(x))
    return cs.solve(cp.Problem(objective, [cs.Simplex(x), *limits(x)]), **options)


def on_vectors(work, call, usual=(200, 100), larger=(600, 330)):
    case(work, usual, larger)(lambda rng, *size: partial(call, *spectra(rng, *size)))


def at_most_five(x):
    return [cs.Cardinality(x, 5)]


def inverse_largest(x):
    return 1e-3 * cs.inv_linf(x)


def regression(X, y, **settings):
    return estimators.SimplexRegression(**settings).fit(X, y)


def columns(X, Y, k):
    W = cp.Variable((X.shape[1], Y.shape[1]))
    limits = [cs.Simplex(W, axis=0), cs.Cardinality(W, k, axis=0)]
    return cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(X @ W - Y)), limits))


MANY = (60, 20, 100), (60, 20, 1000)
on_vectors("`solve`, least squares", declared)
on_vectors("`solve`, `neg_l2`", partial(declared, penalty=lambda x: 0.01 * cs.neg_l2(x)))
on_vectors("`solve`, `inv_l2`", partial(declared, penalty=lambda x: 1e-4 * cs.inv_l2(x)))
on_vectors("`solve`, `inv_linf`", partial(declared, penalty=inverse_largest))
on_vectors(
    "`solve`, `inv_linf`, on Clarabel",
    partial(declared, penalty=inverse_largest, solver="CLARABEL"),
    (60, 30),
    (200, 100),
)
on_vectors("`solve`, `Cardinality`", partial(declared, limits=at_most_five))
on_vectors(
    "`solve`, `Cardinality`, absolute loss", partial(declared, limits=at_most_five, loss=cp.norm1)
)
on_vectors("`solve`, `norm0`", partial(declared, penalty=lambda x: 1e-4 * cs.norm0(x)))
on_vectors("`path`", lambda X, y: cs.path(*penalised(X, y)))
on_vectors("`path` and `select`", lambda X, y: cs.select(cs.path(*penalised(X, y)), X, y))
on_vectors("`cross_validate`", partial(cs.cross_validate, penalised))
on_vectors("`simplex_lstsq`, `max_nonzeros`", partial(cs.simplex_lstsq, max_nonzeros=5))
on_vectors("`SimplexRegression`", regression)
on_vectors("`SimplexRegression`, `cv`", partial(regression, cv=5))
on_vectors("`SimplexRegression`, Huber", partial(regression, loss="huber"))
on_vectors("`SimplexRegression`, shrunk", partial(regression, method="shrunk"))
on_vectors("`SimplexRegression`, many targets", regression, *MANY)
on_vectors("`simplex_lstsq`, many targets", cs.simplex_lstsq, *MANY)
on_vectors(
    "`simplex_lstsq`, many targets, `max_nonzeros`",
    partial(cs.simplex_lstsq, max_nonzeros=3),
    *MANY,
)
on_vectors("`solve`, many columns, `Cardinality`", partial(columns, k=3), *MANY)
on_vectors("`mixture_weights`", lambda X, y: cs.mixture_weights(X**4), (2000, 50), (6000, 170))
on_vectors("`SparsePCA`", lambda X, y: estimators.SparsePCA(3).fit(X))
on_vectors(
    "`mixed_norm_bounds`", lambda X, y: cs.mixed_norm_bounds(X - X.mean(), 0.3), (15, 15), (48, 48)
)


@case("`MixtureDensity`", (1000, 2), (10_000, 2))
def density(rng, n, d):
    return partial(estimators.MixtureDensity().fit, rng.gamma(3, size=(n, d)))


@case("`SparsePhaseRetrieval`", (200, 300), (600, 1000))
def phases(rng, n, d):
    X = rng.uniform(-1, 1, (n, d))
    return partial(estimators.SparsePhaseRetrieval().fit, X, (X[:, :8] @ rng.random(8)) ** 2)


@case("`solve`, `mixed_norm`", (30, 30), (100, 100))
def denoising(rng, m, n):
    B, target = cp.Variable((m, n)), 0.1 * rng.standard_normal((m, n))
    target[:5, :7] += 1
    objective = cp.Minimize(cp.sum_squares(B - target) + 0.6 * cs.mixed_norm(B, 0.4))
    return lambda: cs.solve(cp.Problem(objective))


@case("`solve`, `Rank`", (16, 16), (64, 64))
def ranked(rng, m, _):
    _, labels, y = measured(rng, m.bit_length() - 1, 4, 12 * m, 0.03)
    B = cp.Variable((m, m), hermitian=True)
    objective = cp.Minimize(cp.sum_squares(cs.pauli_expectations(B, labels) - y))
    return lambda: cs.solve(cp.Problem(objective, [cs.Spectraplex(B), cs.Rank(B, 2)]))


@case("`StateTomography.fit_counts`", (27, 8), (81, 16))
def from_counts(rng, _, m):
    counts = draw_counts(rng, random_state(rng, m, 3), 1000)
    return partial(estimators.StateTomography().fit_counts, counts, bit_order="big")


@case("`bootstrap`, 20 resamples", (27, 8), (81, 16))
def resampled(rng, *size):
    return partial(
        CASES["`StateTomography.fit_counts`"][0](rng, *size)().bootstrap, "purity", resamples=20
    )


@benchmark
def growth(rng):
    for work, (prepare, *sizes) in CASES.items():
        prepare(rng, *sizes[0])()  # compiles the kernels
        seconds = [timed(prepare(rng, *size), 0.2)[0] for size in sizes]
        yield Growth(work, ["×".join(map(str, size)) for size in sizes], seconds)
