"""The negative ℓ₂ penalty and least squares on the simplex."""

import tracemalloc
from functools import partial

import cvxpy as cp
import numpy as np
from harness import (
    FAER,
    Row,
    benchmark,
    by_daqp,
    excess_over,
    fastest,
    moments,
    regression,
    study,
    timed,
    window,
)

import cvxsimplex as cs

SETTINGS = {
    "CLARABEL": {"direct_solve_method": "qdldl"},
    "OSQP": {"eps_abs": 1e-6, "eps_rel": 1e-6},
    "SCS": {"eps": 1e-6},
}


def declared(X, y, lam):
    x = cp.Variable(X.shape[1])
    loss = cp.sum_squares(X @ x - y) / len(y)
    return cp.Problem(cp.Minimize(loss + lam * cs.neg_l2(x)), [cs.Simplex(x)])


def objective(X, y, lam, x):
    x = cs.project_simplex(x)
    return np.mean((X @ x - y) ** 2) - lam * x @ x


def cccp_loop(X, y, values, solver):
    """Algorithm 1 as a careful user would write it: compiled once, and warm-started."""
    x, slope = cp.Variable(X.shape[1]), cp.Parameter(X.shape[1], value=np.zeros(X.shape[1]))
    loss = cp.sum_squares(X @ x - y) / len(y)
    problem = cp.Problem(cp.Minimize(loss - slope @ x), [x >= 0, cp.sum(x) == 1])
    problem.solve(solver=solver, **SETTINGS[solver])
    solutions = []
    for lam in values:
        last = np.inf
        for _ in range(200):
            slope.value = 2 * lam * x.value
            problem.solve(solver=solver, warm_start=True, **SETTINGS[solver])
            value = objective(X, y, lam, x.value)
            if last - value <= 1e-6 * abs(value):
                break
            last = value
        solutions.append(x.value.copy())
    return solutions


def by_dccp(X, y, lam):
    import dccp  # noqa: F401

    x, t = cp.Variable(X.shape[1]), cp.Variable()
    loss, simplex = cp.sum_squares(X @ x - y) / len(y), [x >= 0, cp.sum(x) == 1]
    x.value, t.value = np.full(x.size, 1 / x.size), 0.0
    problem = cp.Problem(cp.Minimize(loss - lam * t), [*simplex, t <= cp.sum_squares(x)])
    problem.solve(method="dccp", solver="CLARABEL", tau_ini=1.0, ep=1e-7, **SETTINGS["CLARABEL"])
    return x.value


def by_nlp(X, y, lam, solver):
    x = cp.Variable(X.shape[1], bounds=[0, 1], value=np.full(X.shape[1], 1 / X.shape[1]))
    loss = cp.sum_squares(X @ x - y) / len(y)
    problem = cp.Problem(cp.Minimize(loss - lam * cp.sum_squares(x)), [cp.sum(x) == 1])
    quiet = {"print_level": 0, "sb": "yes"} if solver == "IPOPT" else {}
    problem.solve(nlp=True, solver=solver, **quiet)
    return x.value


@benchmark
def path(rng):
    for shape in [(300, 500), (160, 420)]:
        yield path_against_loops(*regression(rng, *shape)[:2])


def path_against_loops(X, y):
    n, p = X.shape
    values = np.geomspace(0.01, np.linalg.norm(X, 2) ** 2 / n, 100)

    def ours():
        lam = cp.Parameter(nonneg=True)
        return cs.path(declared(X, y, lam), lam, values)

    seconds, found = timed(ours)

    def excess(solutions):
        theirs = [objective(X, y, lam, x) for lam, x in zip(values, solutions)]
        return np.median(theirs - found.objectives)

    work = f"A `neg_l2` path of 100 values, {n}×{p}"
    loops = {f"CCCP loop, {s}": partial(cccp_loop, X, y, values, s) for s in SETTINGS}
    return Row(work, seconds, *fastest(work, loops, excess, 1e-5), 1000)


@benchmark
def one_solve(rng):
    X, y, _ = regression(rng, 150, 500)
    seconds, result = timed(lambda: cs.solve(declared(X, y, 0.1)))
    peers = {f"CCCP loop, {s}": lambda s=s: cccp_loop(X, y, [0.1], s)[0] for s in SETTINGS}
    peers |= {
        "DCCP": partial(by_dccp, X, y, 0.1),
        "nlp=True, IPOPT": partial(by_nlp, X, y, 0.1, "IPOPT"),
    }
    work = "One solve with `neg_l2`, 150×500"
    best = fastest(work, peers, lambda x: objective(X, y, 0.1, x) - result.value, 1e-5)
    yield Row(work, seconds, *best, 100)


@benchmark
def portfolio(rng):
    for n_stocks in (100, 2196):
        yield mean_variance(*moments(window(rng, "nasdaq2196", 208, n_stocks)))


def mean_variance(mean, factor):
    def solve(**options):
        w = cp.Variable(mean.size)
        risk = cp.sum_squares(factor @ w) - 0.5 * mean @ w
        return cp.Problem(cp.Minimize(risk), [w >= 0, cp.sum(w) == 1]).solve(**options)

    work = f"Mean-variance, {mean.size} NASDAQ stocks"
    seconds, value = timed(partial(solve, method="cccp"))
    peers = {name: partial(solve, solver=name, **own) for name, own in SETTINGS.items()}
    peers["Clarabel on faer"] = partial(solve, **FAER)
    budget = np.ones((1, mean.size)), [1], [1]
    peers["DAQP"] = lambda: by_daqp(2 * factor.T @ factor, -0.5 * mean, *budget)
    return Row(work, seconds, *fastest(work, peers, excess_over(value), 1e-4), 100)


def against_spams(X, y, work, target=None, group=""):
    import spams

    XF, YF = np.asfortranarray(X), np.asfortranarray(y[:, None])
    ours, x = timed(lambda: cs.simplex_lstsq(X, y), 0.5)
    theirs, z = timed(lambda: spams.decompSimplex(YF, XF, numThreads=1), 0.5)
    losses = [np.sum((X @ w - y) ** 2) for w in (x, z.toarray()[:, 0])]
    assert losses[0] <= losses[1] * (1 + 1e-9) + 1e-12 * (y @ y)
    excess = losses[1] / max(losses[0], 1e-12 * (y @ y)) - 1
    note = f"SPAMS stops {excess:.1%} above the minimum" * bool(excess > 1e-3)
    return Row(work, ours, "SPAMS", theirs, target, note, group)


@benchmark
def lstsq(rng):
    shapes = [
        (30, 38),
        (200, 20),
        (500, 100),
        (5000, 300),
        (50, 500),
        (100, 300),
        (300, 500),
        (500, 2000),
        (1000, 10000),
    ]
    for n, p in shapes:
        X, y, _ = regression(rng, n, p, s=min(20, p // 4))
        target = 10 if p == 10000 else 0.8
        yield against_spams(
            X, y, f"`simplex_lstsq`, {n}×{p}", target, "`simplex_lstsq` on nine shapes"
        )


@study
def wide_memory(rng):
    X, y, _ = regression(rng, 200, 100_000)
    for name, call in [
        ("simplex_lstsq", lambda: cs.simplex_lstsq(X, y)),
        ("solve", lambda: cs.solve(declared(X, y, 0.1))),
    ]:
        call()
        tracemalloc.start()
        call()
        extra = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        yield f"`{name}`, 200×100000: {extra:.2f}× the data in extra memory"
