"""Portfolios with limits, frontiers, and index tracking."""

from functools import partial

import cvxpy as cp
import numpy as np
from harness import Row, benchmark, fastest, load, nasdaq, timed

import cvxsimplex as cs

PEERS = {
    "Clarabel": {"solver": "CLARABEL", "direct_solve_method": "qdldl"},
    "OSQP": {"solver": "OSQP", "eps_abs": 1e-7, "eps_rel": 1e-7},
    "SCS": {"solver": "SCS", "eps": 1e-7},
}


@benchmark
def limits(rng):
    mean, factor = nasdaq()
    groups = rng.integers(10, size=mean.size) == np.arange(10)[:, None]

    def solve(**options):
        w = cp.Variable(mean.size)
        constraints = [w >= 0, cp.sum(w) == 1, w <= 0.02, 100 * mean @ w >= 0.5, groups @ w <= 0.11]
        return cp.Problem(cp.Minimize(cp.sum_squares(100 * factor @ w)), constraints).solve(
            **options
        )

    seconds, value = timed(partial(solve, method="cccp"))
    peers = {name: partial(solve, **own) for name, own in PEERS.items()}
    yield Row(
        "NASDAQ with caps, a floor and 10 groups",
        seconds,
        *fastest(peers, lambda v: abs(v / value - 1) < 1e-4),
        30,
    )


@benchmark
def frontier(rng):
    own = dict(load("sp500_476"))
    targets = 100 * own["target_return"][::5]

    def build():
        w, target = cp.Variable(476), cp.Parameter()
        risk = cp.quad_form(w, 1e4 * own["cov"], assume_PSD=True)
        return cp.Problem(
            cp.Minimize(risk), [w >= 0, cp.sum(w) == 1, 100 * own["mean"] @ w == target]
        ), target

    def loop(options):
        problem, target = build()
        return np.array([problem.solve(warm_start=True, **options) for target.value in targets])

    seconds, path = timed(lambda: cs.path(*build(), targets))
    peers = {f"parametrised {name}": partial(loop, options) for name, options in PEERS.items()}
    best = fastest(peers, lambda values: np.abs(values / path.objectives - 1).max() < 1e-4)
    yield Row("Frontier, 100 points, 476 assets", seconds, *best, 50)


@benchmark
def critical_line(rng):
    from cvxcla import CLA

    R = 100 * np.diff(np.log(load("indtrack6")["prices"]), axis=0)[:, rng.permutation(457)[:450]]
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
    yield Row("Frontier, 100 points, 450×450 covariance", seconds, "cvxcla", theirs, 2)


@benchmark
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
            f"published on average (target 0.1%), at worst {np.nanmax(excess):+.2%} (target 1%)"
        )


@benchmark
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
