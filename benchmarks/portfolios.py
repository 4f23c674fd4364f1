"""Portfolios with limits, frontiers, and index tracking."""

from functools import partial

import cvxpy as cp
import numpy as np
from harness import (
    CLARABEL,
    FAER,
    Row,
    benchmark,
    by_daqp,
    excess_over,
    fastest,
    load,
    moments,
    study,
    timed,
    window,
)

import cvxsimplex as cs

PEERS = {
    "Clarabel": CLARABEL,
    "Clarabel on faer": FAER,
    "OSQP": {"solver": "OSQP", "eps_abs": 1e-7, "eps_rel": 1e-7},
    "SCS": {"solver": "SCS", "eps": 1e-7},
}


@benchmark
def limits(rng):
    mean, factor = moments(window(rng, "nasdaq2196", 208, 2196))
    groups = rng.integers(10, size=mean.size) == np.arange(10)[:, None]

    def solve(**options):
        w = cp.Variable(mean.size)
        constraints = [w >= 0, cp.sum(w) == 1, w <= 0.02, mean @ w >= 0.5, groups @ w <= 0.11]
        return cp.Problem(cp.Minimize(cp.sum_squares(factor @ w)), constraints).solve(**options)

    seconds, value = timed(partial(solve, method="cccp"))
    peers = {name: partial(solve, **own) for name, own in PEERS.items()}
    rows = [np.ones(mean.size), mean, *groups], [1, 0.5, *[0] * 10], [1, np.inf, *[0.11] * 10]
    peers["DAQP"] = lambda: by_daqp(2 * factor.T @ factor, 0 * mean, *rows, cap=0.02)
    work = "2196 stocks with caps, a floor and 10 groups"
    yield Row(work, seconds, *fastest(work, peers, excess_over(value), 1e-4), 30)


@benchmark
def critical_line(rng):
    from cvxcla import CLA

    R = window(rng, "indtrack6", 250, 450)
    mean, cov = R.mean(axis=0), 0.9 * np.cov(R.T) + 0.1 * np.diag(R.var(axis=0))
    box = {"lower_bounds": np.zeros(450), "upper_bounds": np.ones(450)}
    budget = {"a": np.ones((1, 450)), "b": np.ones(1)}
    theirs, line = timed(lambda: CLA(mean=mean, covariance=cov, **box, **budget))
    corners = np.array([point.weights for point in line.turning_points])[::-1]
    targets = np.linspace(*(corners @ mean)[[0, -1]], 100)

    def ours():
        w, target = cp.Variable(450), cp.Parameter()
        risk = cp.quad_form(w, cov, assume_PSD=True)
        problem = cp.Problem(cp.Minimize(risk), [cs.Simplex(w), mean @ w == target])
        return cs.path(problem, target, targets)

    seconds, path = timed(ours)
    between = np.array([np.interp(targets, corners @ mean, column) for column in corners.T]).T
    assert np.allclose(path.solutions, between, atol=1e-6)
    rows = [np.ones(450), mean]
    by_points, values = timed(
        lambda: [by_daqp(2 * cov, 0 * mean, rows, [1, own], [1, own]) for own in targets[::10]]
    )
    assert np.allclose(values, path.objectives[::10], rtol=1e-4)
    best = min((theirs, "cvxcla"), (10 * by_points, "DAQP"))
    yield Row("A frontier of 100 points, 450 stocks", seconds, best[1], best[0], 2)


@study
def published_portfolios(rng):
    own, w, target = dict(load("sp500_476")), cp.Variable(476), cp.Parameter()
    for k in (5, 10):
        constraints = [cs.Simplex(w), own["mean"] @ w == target, cs.Cardinality(w, k, 0.01)]
        problem = cp.Problem(cp.Minimize(cp.quad_form(w, own["cov"], assume_PSD=True)), constraints)
        found = np.array([cs.solve(problem).value for target.value in own["target_return"]])
        published = own[f"weights_k{k}"]
        excess = found / np.einsum("ij,ij->i", published @ own["cov"], published) - 1
        yield (
            f"S&P 500 with k = {k}, all 500 targets: "
            f"variance {np.nanmean(excess):+.3%} against the "
            f"published on average, at worst {np.nanmax(excess):+.2%}"
        )


@study
def tracking(rng):
    own = load("indtrack6")
    R, r = (100 * np.diff(np.log(own[key]), axis=0) for key in ("prices", "index"))
    w, inside = cp.Variable(457), cp.Variable(457, boolean=True)
    error = cp.Minimize(cp.sum_squares(R @ w - r))
    seconds, result = timed(
        lambda: cs.solve(cp.Problem(error, [cs.Simplex(w), cs.Cardinality(w, 10)]))
    )
    problem = cp.Problem(error, [w >= 0, cp.sum(w) == 1, w <= inside, cp.sum(inside) <= 10])
    try:
        peer = f"{problem.solve(solver='SCIP', scip_params={'limits/time': 100 * seconds}):.1f}"
    except cp.SolverError:
        peer = "no solution"
    yield (
        f"Tracking with 10 of 457 stocks: squared error {result.value:.1f} "
        f"in {seconds:.2g} s; SCIP in 100× that time, {peer}"
    )
