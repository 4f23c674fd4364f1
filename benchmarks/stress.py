"""Unflattering inputs, the remaining interfaces, overheads and first calls."""

from functools import partial
from itertools import product

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from harness import CLARABEL, FAER, Row, benchmark, excess_over, fastest, regression, timed
from penalised import against_spams
from sklearn.mixture import GaussianMixture

import cvxsimplex as cs
from cvxsimplex.estimators import MixtureDensity


@benchmark
def hard_least_squares(rng):
    yield against_spams(
        *regression(rng, 2000, 600, s=600, noise=1e-3)[:2],
        "`simplex_lstsq`, dense solution, 2000×600",
        1,
    )
    yield against_spams(*regression(rng, 1_000_000, 20)[:2], "`simplex_lstsq`, 1000000×20", 1)
    yield against_spams(*regression(rng, 5, 3)[:2], "`simplex_lstsq`, 5×3", 1)
    X = np.exp(-((np.linspace(0, 1, 300)[:, None] - np.linspace(0, 1, 500)) ** 2) / 0.02)
    y = X @ rng.dirichlet(np.full(500, 0.02)) + 1e-3 * rng.standard_normal(300)
    yield against_spams(X, y, "`simplex_lstsq`, ill-conditioned, 300×500", 1)


def declared(loss, p, more=lambda x: [], **options):
    x = cp.Variable(p)
    return cp.Problem(cp.Minimize(loss(x)), [x >= 0, cp.sum(x) == 1, *more(x)]).solve(**options)


def against_cvxpy(work, loss, p, more=lambda x: [], target=1.0, peers=("CLARABEL", "OSQP", "SCS")):
    seconds, value = timed(partial(declared, loss, p, more, method="cccp"))
    settings = {
        "CLARABEL": CLARABEL,
        "OSQP": {"solver": "OSQP", "eps_abs": 1e-7, "eps_rel": 1e-7},
        "SCS": {"solver": "SCS", "eps": 1e-7},
    }
    candidates = {name: partial(declared, loss, p, more, **settings[name]) for name in peers}
    return Row(work, seconds, *fastest(work, candidates, excess_over(value), 1e-5), target)


@benchmark
def declarative(rng):
    X, y, _ = regression(rng, 10, 5)
    yield against_cvxpy("`solve`, 10×5", lambda x: cp.sum_squares(X @ x - y), 5)
    S = sp.random_array((3000, 6000), density=0.002, rng=rng, format="csr")
    b = S @ rng.dirichlet(np.full(6000, 0.005)) + 1e-3 * rng.standard_normal(3000)
    yield against_cvxpy(
        "`solve`, sparse 3000×6000",
        lambda x: 1e3 * cp.sum_squares(S @ x - b),
        6000,
        peers=["OSQP", "SCS"],
    )
    a = rng.dirichlet(np.ones(50_000)) * 1.1
    yield against_cvxpy(
        "`solve`, dense solution of 50000", lambda x: 1e6 * cp.sum_squares(x - a), a.size
    )
    L = rng.random((2000, 30)) ** 4
    yield against_cvxpy(
        "`solve`, log-likelihood, 2000×30", lambda x: -cp.sum(cp.log(L @ x)), 30, peers=["CLARABEL"]
    )


@benchmark
def conic_overhead(rng):
    for (n, p), order in product([(20, 10), (100, 60), (300, 500)], [1, 2]):
        X, y, _ = regression(rng, n, p)
        loss = partial(lambda X, y, order, x: cp.norm(X @ x - y, order), X, y, order)
        seconds, value = timed(partial(declared, loss, p, method="cccp", solver="CLARABEL"), 0.5)
        peers = {"Clarabel": CLARABEL, "Clarabel on faer": FAER}
        peers = {name: partial(declared, loss, p, **own) for name, own in peers.items()}
        work = f"ℓ{' ₁₂'[order]} loss with Clarabel named, {n}×{p}"
        yield Row(work, seconds, *fastest(work, peers, excess_over(value), 1e-5), round(1 / 1.3, 2))


@benchmark
def other_interfaces(rng):
    samples = rng.normal(rng.choice([-3, 0, 4], (2000, 1)), rng.choice([0.5, 1], (2000, 1)))

    def by_bic():
        fits = (GaussianMixture(k, n_init=3, random_state=0).fit(samples) for k in range(1, 11))
        return min(fits, key=lambda own: own.bic(samples))

    yield Row(
        "`MixtureDensity`, 2000 samples",
        timed(partial(MixtureDensity().fit, samples))[0],
        "GaussianMixture with BIC",
        timed(by_bic)[0],
        1,
    )


def by_sorting(v):
    """The projection on the simplex along the last axis, as it is usually written in NumPy."""
    descending = -np.sort(-v)
    thresholds = (np.cumsum(descending, axis=-1) - 1) / np.arange(1, v.shape[-1] + 1)
    return np.maximum(v - thresholds.max(axis=-1, keepdims=True), 0)


def by_eigenvalues(M):
    eigenvalues, eigenvectors = np.linalg.eigh(M)
    return eigenvectors * by_sorting(eigenvalues) @ eigenvectors.T


@benchmark
def projections(rng):
    cases = [
        (cs.project_simplex, by_sorting, rng.standard_normal(shape))
        for shape in (1000, 10**6, (10**4, 50))
    ]
    for side in (30, 500):
        half = rng.standard_normal((side, side))
        cases.append((cs.project_spectraplex, by_eigenvalues, half + half.T))
    for function, peer, point in cases:
        (ours, found), (theirs, expected) = (
            timed(partial(own, point), 0.3) for own in (function, peer)
        )
        assert np.allclose(found, expected)
        work = f"`{function.__name__}`, {'×'.join(map(str, point.shape))}"
        yield Row(work, ours, "NumPy, with a sort", theirs, 1)
