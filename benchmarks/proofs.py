"""Branch and bound against SCIP and HiGHS."""

import time
from functools import partial

import cvxpy as cp
import numpy as np
from everyday import cvar, returns, simplex
from harness import Row, load, study, timed
from sklearn.covariance import ledoit_wolf

import cvxsimplex as cs
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.perspective.split import balanced_split

GAP = 1e-4
LEAST_LIMIT = 10.0  # seconds for SCIP


def least_variance(cov, k, min_weight=0.0, rows=lambda w: []):
    w = cp.Variable(len(cov))
    constraints = [cs.Simplex(w), cs.Cardinality(w, k, min_weight), *rows(w)]
    return cp.Problem(cp.Minimize(cp.quad_form(w, cov, assume_PSD=True)), constraints)


def root_of(matrix):
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    is_kept = eigenvalues > 1e-10 * eigenvalues[-1]
    return (eigenvectors[:, is_kept] * np.sqrt(eigenvalues[is_kept])).T


def integer_forms(cov, k, min_weight=0.0, rows=lambda w: []):
    """With binary bounds and, if the covariance is definite, with perspective cones."""
    n = len(cov)
    w, is_held, squares = cp.Variable(n), cp.Variable(n, boolean=True), cp.Variable(n, nonneg=True)
    shared = [*simplex(w), w <= is_held, w >= min_weight * is_held, cp.sum(is_held) <= k, *rows(w)]
    yield cp.Problem(cp.Minimize(cp.sum_squares(root_of(cov) @ w)), shared)
    if np.linalg.matrix_rank(cov) == n:
        d = balanced_split(cov, np.arange(n), np.ones(n), np.zeros(n), Options())
        cones = cp.SOC(squares + is_held, cp.vstack([2 * w, squares - is_held]))
        risk = cp.sum_squares(root_of(cov - np.diag(d)) @ w) + d @ squares
        yield cp.Problem(cp.Minimize(risk), [*shared, cones])


def by_scip(problem, seconds):
    """Its time, value and gap, of which the last two are infinite without a point."""
    began = time.perf_counter()
    try:
        problem.solve(solver="SCIP", scip_params={"limits/time": seconds, "limits/gap": GAP})
    except cp.SolverError:
        return time.perf_counter() - began, np.inf, np.inf
    model = problem.solver_stats.extra_stats["model"]
    gap = (model.getPrimalbound() - model.getDualbound()) / abs(model.getPrimalbound())
    return time.perf_counter() - began, problem.objective.value, gap


def proof(work, *model):
    seconds, result = timed(lambda: cs.solve(least_variance(*model), gap=GAP), budget=0.3)
    assert result.certified
    limit, runs = max(LEAST_LIMIT, 100 * seconds), []
    for problem in integer_forms(*model):
        runs.append(by_scip(problem, limit))
        limit = min(limit, runs[-1][0])
        assert result.bound <= runs[-1][1] * (1 + 1e-3)
    theirs, _, gap = min(runs, key=lambda run: (max(run[2], GAP), run[0]))
    note = f"SCIP stopped at a gap of {gap:.1%}" * bool(gap > GAP)
    return Row(work, seconds, "SCIP", theirs, 100 if theirs > LEAST_LIMIT else None, note)


@study
def or_library(rng):
    for name in ("port1", "port2", "port4", "port5"):
        cov, mean = 1e4 * load(name)["cov"], 100 * load(name)["mean"]
        for k in (5, 10, 20):
            yield proof(f"Proof of least variance, k = {k}", cov, k)
        target = np.quantile(mean, rng.uniform(0.5, 0.8))
        rows = partial(lambda mean, target, w: [mean @ w == target], mean, target)
        yield proof("Proof on the frontier with 1% minimums, k = 10", cov, 10, 0.01, rows)


@study
def frontiers(rng):
    for name in ("port1", "port2", "port4", "port5"):
        cov, mean = load(name)["cov"], load(name)["mean"]
        times = []
        for k in (5, 10, 20):
            for target in np.linspace(np.median(mean), mean.max(), 10, endpoint=False):
                problem = least_variance(cov, k, 0.01, lambda w, m=mean, t=target: [m @ w == t])
                began = time.perf_counter()
                assert cs.solve(problem, gap=GAP).certified
                times.append(time.perf_counter() - began)
        yield (
            f"Proofs at 30 points of {name}'s frontiers with 1% minimums: "
            f"{np.median(times):.2g} s at the median, {max(times):.2g} s at most"
        )


@study
def factor_models(rng):
    for name in ("sp500_476", "nasdaq2196"):
        R = returns(name)
        _, singular_values, factors = np.linalg.svd(R - R.mean(axis=0), full_matrices=False)
        loadings = singular_values[:10, None] * factors[:10] / np.sqrt(len(R))
        cov = loadings.T @ loadings
        np.fill_diagonal(cov, R.var(axis=0))
        times, ratios = [], []
        for k in (5, 10, 20, 50):
            size = cp.Parameter(value=k)  # a path without a gap only searches
            search, _ = timed(partial(cs.path, least_variance(cov, size), size, [k]), 0.3)
            seconds, result = timed(partial(cs.solve, least_variance(cov, k), gap=GAP), 0.3)
            assert result.certified
            times.append(seconds)
            ratios.append(seconds / search)
        yield (
            f"Proofs for a ten-factor model of {len(cov)} stocks, k = 5 to 50: at most "
            f"{max(times):.2g} s, and {max(ratios):.1f}× the search's time"
        )


@study
def open_gaps(rng):
    R, stocks = returns("sp500_476"), returns("indtrack6")
    excess = stocks - 100 * np.diff(np.log(load("indtrack6")["index"]))[:, None]
    models = {
        "A shrunk covariance of 476 stocks": ledoit_wolf(R)[0],
        "A singular covariance of 476 stocks": np.cov(R.T),
        "Tracking with 457 stocks": excess.T @ excess / len(excess),
    }
    for name, cov in models.items():
        _, result = timed(partial(cs.solve, least_variance(cov, 10), gap=GAP, time_limit=20))
        runs = [by_scip(problem, 20) for problem in integer_forms(cov, 10)]
        _, value, gap = np.min(runs, axis=0)
        yield (
            f"{name}, k = 10, after 20 s: a gap of {result.gap:.1%} against SCIP's {gap:.1%}"
            f", and a value of {result.value:.4g} against {value:.4g}"
        )


@study
def points(rng):
    R = returns("sp500_476")
    cov, mean = ledoit_wolf(R)[0], R.mean(axis=0)
    sectors = 1.0 * (rng.integers(10, size=476) == np.arange(10)[:, None])
    root = root_of(cov)
    w, is_held = cp.Variable(476), cp.Variable(476, boolean=True)
    variance = cp.sum_squares(root @ w)
    long_short = [cp.sum(w) == 1, cp.norm1(w) <= 1.6]
    models = {
        "CVaR, k = 10": (cvar(-R @ w), simplex(w), 10, "HIGHS"),
        "130/30, k = 20": (variance - mean @ w, long_short, 20, "SCIP"),
        "Sector limits, k = 12": (variance, [*simplex(w), sectors @ w <= 0.15], 12, "SCIP"),
    }
    for name, (objective, constraints, k, solver) in models.items():
        problem = cp.Problem(cp.Minimize(objective), [*constraints, cs.Cardinality(w, k)])
        seconds, result = timed(partial(cs.solve, problem))
        binary = [cp.abs(w) <= 1.3 * is_held, cp.sum(is_held) <= k]
        peer = cp.Problem(cp.Minimize(objective), constraints + binary)
        if solver == "SCIP":
            _, value, _ = by_scip(peer, 30 * seconds)
        else:
            value = peer.solve(solver=solver, time_limit=30 * seconds)
        reached = f"{value:.6g}" if np.isfinite(value) else "no point"
        yield (
            f"{name}, 476 stocks: {result.value:.6g} in {seconds:.2g} s; "
            f"{solver.replace('HIGHS', 'HiGHS')} in 30× that time, {reached}"
        )


@study
def negative_l2(rng):
    sizes = [(60, 200, 4, 0.1), (40, 120, 4, 0.3), (150, 500, 4, 0.1), (150, 500, 10, 0.1)]
    for n, p, s, noise in [*sizes, (300, 1000, 4, 0.1), (300, 500, 20, 0.1)]:
        runs = []
        for _ in range(3):
            X, x = rng.standard_normal((n, p)), cp.Variable(p)
            y = X[:, :s] @ np.arange(s, 0, -1) / (s * (s + 1) / 2) + noise * rng.standard_normal(n)
            objective = cp.sum_squares(X @ x - y) / n + 0.3 * cs.neg_l2(x)
            problem = cp.Problem(cp.Minimize(objective), [cs.Simplex(x)])
            runs.append(timed(partial(cs.solve, problem, gap=GAP, time_limit=10), 0.1))
        proved = [seconds for seconds, result in runs if result.certified]
        yield (
            f"Proofs under `neg_l2` at λ = 0.3, {n}×{p}, {s} true weights, noise {noise}: "
            f"{len(proved)} of 3 within 10 s"
            + f", in at most {max(proved, default=0):.2g} s"
            * bool(proved)
        )
