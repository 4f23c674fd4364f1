"""Unflattering inputs, the remaining interfaces, overheads and first calls."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from harness import CLARABEL, Row, benchmark, fastest, regression, timed
from penalised import against_spams
from sklearn.mixture import GaussianMixture

import cvxsimplex as cs
from cvxsimplex.estimators import MixtureDensity, SimplexRegression


@benchmark
def hard_least_squares(rng):
    yield against_spams(
        *regression(rng, 2000, 600, s=600, noise=1e-3)[:2],
        "simplex_lstsq, dense solution, 2000×600",
        1,
    )
    yield against_spams(*regression(rng, 1_000_000, 20)[:2], "simplex_lstsq, 1000000×20", 1)
    yield against_spams(*regression(rng, 5, 3)[:2], "simplex_lstsq, 5×3", 1)
    X = np.exp(-((np.linspace(0, 1, 300)[:, None] - np.linspace(0, 1, 500)) ** 2) / 0.02)
    y = X @ rng.dirichlet(np.full(500, 0.02)) + 1e-3 * rng.standard_normal(300)
    yield against_spams(X, y, "simplex_lstsq, ill-conditioned, 300×500", 1)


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
    return Row(
        work, seconds, *fastest(candidates, lambda v: abs(v - value) <= 1e-5 * abs(value)), target
    )


@benchmark
def declarative(rng):
    X, y, _ = regression(rng, 10, 5)
    yield against_cvxpy("solve, 10×5", lambda x: cp.sum_squares(X @ x - y), 5)
    S = sp.random_array((3000, 6000), density=0.002, rng=rng, format="csr")
    b = S @ rng.dirichlet(np.full(6000, 0.005)) + 1e-3 * rng.standard_normal(3000)
    yield against_cvxpy(
        "solve, sparse 3000×6000",
        lambda x: 1e3 * cp.sum_squares(S @ x - b),
        6000,
        peers=["OSQP", "SCS"],
    )
    a = rng.dirichlet(np.ones(50_000)) * 1.1
    yield against_cvxpy(
        "solve, dense solution of 50000", lambda x: 1e6 * cp.sum_squares(x - a), a.size
    )
    L = rng.random((2000, 30)) ** 4
    yield against_cvxpy(
        "solve, log-likelihood, 2000×30", lambda x: -cp.sum(cp.log(L @ x)), 30, peers=["CLARABEL"]
    )


@benchmark
def conic_overhead(rng):
    for (n, p), order in product([(20, 10), (100, 60), (300, 500)], [1, 2]):
        X, y, _ = regression(rng, n, p)
        loss = partial(lambda X, y, order, x: cp.norm(X @ x - y, order), X, y, order)
        seconds, theirs = (
            timed(partial(declared, loss, p, **own))[0]
            for own in ({"method": "cccp", "solver": "CLARABEL"}, {"solver": "CLARABEL"})
        )
        work = f"Convex ℓ{' ₁₂'[order]} loss, conic route, {n}×{p}"
        yield Row(work, seconds, "plain CVXPY", theirs, round(1 / 1.3, 2))


@benchmark
def other_interfaces(rng):
    X, y, _ = regression(rng, 3000, 5000)
    small = timed(partial(SimplexRegression().fit, X[:300, :500], y[:300]))[0]
    large = timed(partial(SimplexRegression().fit, X, y))[0]
    yield (
        "SimplexRegression on 100× the data (3000×5000): "
        f"{large:.2g} s, {large / small:.0f}× the time"
    )
    samples = rng.normal(rng.choice([-3, 0, 4], (2000, 1)), rng.choice([0.5, 1], (2000, 1)))

    def by_bic():
        fits = (GaussianMixture(k, n_init=3, random_state=0).fit(samples) for k in range(1, 11))
        return min(fits, key=lambda own: own.bic(samples))

    yield Row(
        "MixtureDensity, 2000 samples",
        timed(partial(MixtureDensity().fit, samples))[0],
        "GaussianMixture with BIC",
        timed(by_bic)[0],
        1,
    )
    v, M = rng.standard_normal(1000), rng.standard_normal((30, 30))
    yield against_array(
        "project_simplex, 1000",
        partial(cs.project_simplex, v),
        v,
        lambda x: [x >= 0, cp.sum(x) == 1],
    )
    yield against_array(
        "project_spectraplex, 30×30",
        partial(cs.project_spectraplex, M + M.T),
        M + M.T,
        lambda B: [B >> 0, cp.trace(B) == 1],
    )
    B = cp.Variable((8, 8))
    objective = cp.sum_squares(
        B - np.outer(v[:8], v[8:16]) - 0.1 * M[:8, :8]
    ) + 0.3 * cs.mixed_norm(B, 0.5)
    native, conic = (
        timed(partial(cs.solve, cp.Problem(cp.Minimize(objective)), solver=own))[0]
        for own in (None, "CLARABEL")
    )
    yield Row("mixed_norm, 8×8, with its bound", native, "our conic route", conic)


def against_array(work, ours, point, constraints):
    x = cp.Variable(point.shape, symmetric=point.ndim == 2)
    theirs = timed(
        lambda: cp.Problem(cp.Minimize(cp.sum_squares(x - point)), constraints(x)).solve(
            solver="SCS"
        )
    )[0]
    return Row(work, timed(ours)[0], "SCS", theirs, 1)


FIRST_CALL = """
import time; t0 = time.perf_counter()
import cvxpy as cp, numpy as np; t1 = time.perf_counter()
import cvxsimplex as cs; t2 = time.perf_counter()
X, x = np.random.default_rng(0).random((50, 500)), cp.Variable(500)
loss = cp.sum_squares(X @ x - X[:, :9].sum(axis=1))
cs.solve(cp.Problem(cp.Minimize(loss + cs.neg_l2(x)), [cs.Simplex(x)]))
print(t1 - t0, t2 - t1, time.perf_counter() - t2)
"""


@benchmark
def first_call(rng):
    with tempfile.TemporaryDirectory() as cache:
        call = partial(
            subprocess.check_output,
            [sys.executable, "-c", FIRST_CALL],
            env=os.environ | {"NUMBA_CACHE_DIR": cache},
        )
        (_, _, cold), (cvxpy, ours, warm) = (map(float, call().split()) for _ in range(2))
    yield (
        f"Importing takes {ours:.2f} s after CVXPY's {cvxpy:.2f} s. The first native solve takes "
        f"{cold:.0f} s on a new machine (target 15 s), and {warm:.1f} s in each later process"
    )
