"""How soon each route stops, at a time limit and at Ctrl-C, on models that take far longer."""

import os
import subprocess
import threading
import time
import warnings

import cvxpy as cp
import numpy as np
from harness import study

import cvxsimplex as cs

LIMIT = 1.0  # seconds
PROMISED = 2.0  # seconds past the limit, or past Ctrl-C


def minimise(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def conic_search(rng):
    X, x = rng.standard_normal((300, 600)), cp.Variable(600)
    y = X.mean(axis=1) + 0.1 * rng.standard_normal(300)
    return minimise(cp.norm1(X @ x - y), [cs.Simplex(x), cs.Cardinality(x, 10)])


def native_search(rng):
    X, x = rng.standard_normal((600, 3000)), cp.Variable(3000)
    loss = cp.sum_squares(X @ x - X.mean(axis=1)) + 0.1 * cp.sum_squares(x)
    return minimise(loss, [cs.Simplex(x), cs.Cardinality(x, 300, 0.001), x <= 0.01])


def huber_with_mixed_norm(rng):
    B = cp.Variable((30, 30))
    loss = cp.sum(cp.huber(B - rng.standard_normal(B.shape)))
    return minimise(loss + 0.3 * cs.mixed_norm(B, 0.3))


def squares_with_mixed_norm(rng):
    B = cp.Variable((400, 400))
    loss = cp.sum_squares(B - rng.standard_normal(B.shape))
    return minimise(loss + 0.3 * cs.mixed_norm(B, 0.3))


def market_split(rng):
    shares = rng.integers(0, 100, (6, 60))
    return shares @ cp.Variable(60, boolean=True) - shares.sum(axis=1) // 2


def linear_integers(rng):
    return minimise(cp.norm1(market_split(rng)))


def quadratic_integers(rng):
    return minimise(cp.sum_squares(market_split(rng)))


def dense_solution(rng):
    X, x = rng.standard_normal((5000, 4000)), cp.Variable(4000)
    return minimise(cp.sum_squares(X @ x - X.mean(axis=1)) + 0.1 * cs.neg_l2(x), [cs.Simplex(x)])


def many_simplices(rng):
    X, W = rng.standard_normal((2500, 1500)), cp.Variable((1500, 200))
    Y = X @ rng.dirichlet(np.ones(1500), 200).T
    return minimise(cp.sum_squares(X @ W - Y), [cs.Simplex(W, axis=0)])


def dantzig_set(rng):
    X, x = rng.standard_normal((900, 3000)), cp.Variable(3000)
    y = X[:, :500].mean(axis=1) + 0.01 * rng.standard_normal(900)
    return minimise(cs.neg_l2(x), [cs.DantzigSet(x, cp.sum_squares(X @ x - y) / 900, 1e-4)])


def limited_rank(rng):
    B, noise = cp.Variable((1200, 1200), symmetric=True), rng.standard_normal((1200, 1200))
    constraints = [cs.Spectraplex(B), B[0, 1] == 0.01, cs.Rank(B, 300)]
    return minimise(cp.sum_squares(B - (noise + noise.T) / 3e4), constraints)


def large_cone(rng):
    B = cp.Variable((300, 300), symmetric=True)
    return minimise(cp.sum(cp.abs(B - rng.standard_normal(B.shape) / 5000)), [cs.Spectraplex(B)])


def absolute_loss(rng):
    X, x = rng.standard_normal((2000, 1000)), cp.Variable(1000)
    return minimise(cp.norm1(X @ x - 0.05 * rng.standard_normal(2000)), [cs.Simplex(x)])


def circle_packing(rng):
    centres, (i, j) = cp.Variable((120, 2)), np.triu_indices(120, 1)
    return minimise(cp.max(cp.abs(centres)), [cp.norm(centres[i] - centres[j], axis=1) >= 2])


MODELS = [
    conic_search, native_search, huber_with_mixed_norm, squares_with_mixed_norm, linear_integers,
    quadratic_integers, dense_solution, many_simplices, dantzig_set, limited_rank, large_cone,
    absolute_loss, circle_packing,
]  # fmt: skip


def at_the_limit(problem):
    cs.solve(problem, time_limit=LIMIT)


def at_ctrl_c(problem):
    # From another process, because a solver that holds the GIL would delay a timer of ours.
    sender = subprocess.Popen(["sh", "-c", f"sleep {LIMIT}; kill -INT {os.getpid()}"])
    try:
        cs.solve(problem)
    except KeyboardInterrupt:
        pass
    finally:
        sender.kill()


def delay(stop, problem):
    began = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        stop(problem)
    seconds = time.perf_counter() - began - LIMIT
    for thread in threading.enumerate():
        if thread.name == "cvxsimplex":  # a solver that was left behind would slow the next one
            thread.join(10)
    return seconds


@study
def stopping(rng):
    for name, stop in [("a time limit of 1 s", at_the_limit), ("Ctrl-C", at_ctrl_c)]:
        delays = {model.__name__.replace("_", " "): delay(stop, model(rng)) for model in MODELS}
        median, worst = np.median(list(delays.values())), max(delays, key=delays.get)
        yield (
            f"Stopping at {name}, {len(MODELS)} long solves: {median:.1f} s late in the median, "
            f"and {delays[worst]:.1f} s at worst, on the {worst} model"
        )
