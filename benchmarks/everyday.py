"""Tail and robust losses, and sets other than one simplex, against every conic solver."""

from functools import partial

import cvxpy as cp
import numpy as np
from harness import (
    CLARABEL,
    FAER,
    FAR_BEHIND,
    Row,
    benchmark,
    excess_over,
    label_of_peer,
    load,
    moments,
    regression,
    timed,
    window,
)

import cvxsimplex as cs

# Each peer's options, and the name of its time limit.
PEERS = {
    "HiGHS": ({"solver": "HIGHS"}, "time_limit"),
    "Clarabel": (CLARABEL, "time_limit"),
    "Clarabel on faer": (FAER, "time_limit"),
    "HiGHS's interior point": (
        {"solver": "HIGHS", "highs_options": {"solver": "ipm"}},
        "time_limit",
    ),
    "OSQP": ({"solver": "OSQP", "eps_abs": 1e-6, "eps_rel": 1e-6}, "time_limit"),
    "SCS": ({"solver": "SCS", "eps": 1e-6}, "time_limit_secs"),
}
FIRST_LIMIT = 20.0  # seconds; later peers are stopped at the best time so far
ACCURACY = 1e-4


def simplex(w):
    return [w >= 0, cp.sum(w) == 1]


def returns(name):
    """Weekly, in per cent, which suits the peers' tolerances."""
    return 100 * np.diff(np.log(load(name)["prices"]), axis=0)


def cvar(losses, share=0.05):
    level = cp.Variable()
    return level + cp.sum(cp.pos(losses - level)) / (share * losses.size)


def suitable(problem):
    """HiGHS's method for quadratic programmes is left out: it is slower than Clarabel on these."""
    names = ["Clarabel", "SCS"] + ["OSQP"] * problem.is_qp() + ["Clarabel on faer"]
    return ["HiGHS", "HiGHS's interior point", *names] if problem.is_lp() else names


def fastest_peer(work, solve, names, expected):
    """`solve` takes a solver's options, and gives a value or an array of them."""
    best = "no peer within the limit", FIRST_LIMIT
    times = {}
    for name in (name for name in names if (work, name) not in FAR_BEHIND):
        options, limit = PEERS[name]
        try:
            seconds, value = timed(partial(solve, **options, **{limit: best[1]}), budget=0.1)
        except (cp.SolverError, ValueError):  # the latter when a stopped solver has no status
            continue
        excess, times[name] = excess_over(expected)(value), seconds
        label = label_of_peer(name, excess, ACCURACY)
        print(f"    {label}: {seconds:.3g} s")
        if excess <= ACCURACY and seconds < best[1]:
            best = label, seconds
    FAR_BEHIND.update((work, name) for name in times if times[name] > 2 * best[1])
    return best


def compare(work, size, model, for_peers=None, *, target, group=""):
    """A model gives the objective and constraints of a new variable. Peers may prefer another."""

    def build(model=model):
        objective, constraints = model(cp.Variable(size))
        return cp.Problem(cp.Minimize(objective), constraints)

    def by_peer(**options):
        problem = build(for_peers or model)
        problem.solve(**options)
        return problem.value if problem.status == "optimal" else None

    cs.solve(build())  # compiles the kernels
    seconds, result = timed(lambda: cs.solve(build()), budget=0.4)
    assert result.certified
    best = fastest_peer(work, by_peer, suitable(build()), result.value)
    return Row(work, seconds, *best, target, group=group)


def on_simplex(loss):
    return lambda w: (loss(w), simplex(w))


def max_drawdown(R):
    def model(w):
        drawdowns = cp.Variable(len(R) + 1, nonneg=True)
        steps = [drawdowns[0] == 0, drawdowns[1:] >= drawdowns[:-1] - R @ w]
        return cp.max(drawdowns), simplex(w) + steps

    return model


@benchmark
def losses(rng):
    sp500, other = (window(rng, name, 250, 450) for name in ("sp500_476", "indtrack6"))
    nasdaq = window(rng, "nasdaq2196", 250, 2000)
    scenarios = rng.standard_t(4, (3000, 500)) + rng.standard_normal((3000, 1))
    X, y, _ = regression(rng, 400, 600)
    y += 0.03 * rng.standard_t(2, 400)
    signs = np.sign(y)

    logits = rng.standard_normal((3, 300, 200))
    outcomes = np.eye(3)[
        :, (logits[:, :, :5].sum(axis=2) + rng.gumbel(size=(3, 300))).argmax(axis=0)
    ]

    def three_classes(w):
        mixed = cp.vstack([of_class @ w for of_class in logits])
        return cp.sum(cp.log_sum_exp(mixed, axis=0)) - cp.sum(cp.multiply(outcomes, mixed))

    def pinball(w):
        residual = y - X @ w - cp.Variable()
        return cp.sum(cp.maximum(0.8 * residual, -0.2 * residual))

    def with_split_residuals(above, below, has_intercept):
        """It holds X once, where CVXPY's own expansion holds it twice."""

        def model(w):
            over, under = cp.Variable(400, nonneg=True), cp.Variable(400, nonneg=True)
            fit = X @ w + cp.Variable() if has_intercept else X @ w
            return cp.sum(above * over + below * under), [*simplex(w), y - fit == over - under]

        return model

    models = [
        ("CVaR, S&P 500, 250×450", 450, on_simplex(lambda w: cvar(-sp500 @ w))),
        ("CVaR, NASDAQ, 250×2000", 2000, on_simplex(lambda w: cvar(-nasdaq @ w))),
        ("CVaR, 3000×500", 500, on_simplex(lambda w: cvar(-scenarios @ w))),
        ("Worst week, 250×450", 450, on_simplex(lambda w: cp.max(-other @ w))),
        ("Semivariance, 250×450", 450, on_simplex(lambda w: cp.sum_squares(cp.neg(other @ w)))),
        ("Largest drawdown, 250×450", 450, max_drawdown(other)),
        ("Three classes, 300×200", 200, on_simplex(three_classes)),
        (
            "Absolute loss, 400×600",
            600,
            on_simplex(lambda w: cp.norm1(X @ w - y)),
            with_split_residuals(1, 1, False),
        ),
        ("Huber, 400×600", 600, on_simplex(lambda w: cp.sum(cp.huber(X @ w - y, 0.05)))),
        (
            "Pinball with an intercept, 400×600",
            600,
            on_simplex(pinball),
            with_split_residuals(0.8, 0.2, True),
        ),
        (
            "Logistic, 400×600",
            600,
            on_simplex(lambda w: cp.sum(cp.logistic(-cp.multiply(signs, 5 * X @ w)))),
        ),
    ]
    yield from (compare(*model, target=5, group="Tail and robust losses") for model in models)


@benchmark
def shapes(rng):
    R = window(rng, "indtrack6", 250, 450)
    mean, factor = moments(R)
    X, y, _ = regression(rng, 400, 600)
    loadings, specific = rng.standard_normal((10, 2500)), rng.uniform(1, 3, 2500)
    index, alpha = rng.dirichlet(np.ones(2500)), 0.003 * rng.standard_normal(2500)
    point = rng.standard_normal(4900)

    def utility(w):
        return cp.sum_squares(factor @ w) - 5 * mean @ w

    def factor_model(w):
        exposures = cp.Variable(10)
        risk = cp.sum_squares(exposures) + cp.sum_squares(cp.multiply(specific, w - index))
        return 100 * (risk - alpha @ w), [*simplex(w), exposures == loadings @ (w - index)]

    models = [
        (
            "An intercept, 400×600",
            600,
            on_simplex(lambda w: cp.sum_squares(X @ w + cp.Variable() - y)),
        ),
        ("Cash, 450 stocks", 450, lambda w: (utility(w), [w >= 0, cp.sum(w) <= 1])),
        ("130/30, 450 stocks", 450, lambda w: (utility(w), [cp.sum(w) == 1, cp.norm1(w) <= 1.6])),
        (
            "A volatility limit, 450 stocks",
            450,
            lambda w: (-mean @ w, [*simplex(w), cp.norm(factor @ w) <= 2.5]),
        ),
        ("A CVaR limit, 450 stocks", 450, lambda w: (-mean @ w, [*simplex(w), cvar(-R @ w) <= 4])),
        (
            "Sharpe, homogenised, 450 stocks",
            450,
            lambda w: (cp.sum_squares(factor @ w), [w >= 0, mean @ w == 1]),
        ),
        ("A dense factor model, 2500 stocks", 2500, factor_model),
        (
            "A capped projection, 4900 entries",
            4900,
            lambda w: (cp.sum_squares(w - point), [w >= 0, w <= 2, cp.sum(w) == 4900]),
        ),
    ]
    yield from (compare(*model, target=3, group="Sets beyond one simplex") for model in models)


@benchmark
def penalty_paths(rng):
    R = window(rng, "indtrack6", 250, 450)
    X, y, _ = regression(rng, 150, 300)
    yield penalty_path("CVaR, 250×450", 450, lambda w: cvar(-R @ w), (0.05, 20), "HiGHS")
    yield penalty_path(
        "Huber, 150×300", 300, lambda w: cp.mean(cp.huber(X @ w - y, 0.1)), (0.002, 0.5), "OSQP"
    )


def penalty_path(name, size, loss, span, peer):
    """The peer's loop is compiled once and warm-started, on the solver that suits it."""
    values = np.geomspace(*span, 50)

    def ours():
        w, lam = cp.Variable(size), cp.Parameter(nonneg=True)
        problem = cp.Problem(cp.Minimize(loss(w) + lam * cs.neg_l2(w)), simplex(w))
        return cs.path(problem, lam, values, variable=w).objectives

    def loop():
        w, slope = cp.Variable(size), cp.Parameter(size, value=np.zeros(size))
        risk = loss(w)
        problem = cp.Problem(cp.Minimize(risk - slope @ w), simplex(w))
        problem.solve(**PEERS[peer][0])
        objectives = []
        for lam in values:
            last, value = np.inf, risk.value - lam * w.value @ w.value
            while last - value > 1e-6 * abs(value):
                slope.value = 2 * lam * w.value
                problem.solve(warm_start=True, **PEERS[peer][0])
                last, value = value, risk.value - lam * w.value @ w.value
            objectives.append(value)
        return np.array(objectives)

    (seconds, found), (theirs, reached) = timed(ours), timed(loop, budget=0.1)
    note = f"our objective {np.median((found - reached) / np.abs(reached)):+.1%} at the median"
    return Row(
        f"A path of 50 values under {name}", seconds, f"CCCP loop, {peer}", theirs, 200, note
    )


@benchmark
def backtests(rng):
    R = window(rng, "sp500_476", 246, 476)
    windows = [R[first : first + 156] for first in range(0, 100, 10)]

    def mean_variance(data, w):
        return cp.sum_squares(data @ w) / 156 - cp.sum(data @ w) / 156

    for name, loss in [("mean-variance", mean_variance), ("CVaR", lambda data, w: cvar(-data @ w))]:
        w, data = cp.Variable(476), cp.Parameter((156, 476))
        problem = cp.Problem(cp.Minimize(loss(data, w)), simplex(w))

        def resolve(problem=problem, data=data, **options):
            return np.array([problem.solve(**options) for data.value in windows], dtype=float)

        seconds, values = timed(partial(resolve, method="cccp", warm_start=True))
        work = f"A backtest of 10 windows, {name}, 156×476"
        best = fastest_peer(work, resolve, suitable(problem)[: 2 if problem.is_lp() else 3], values)
        yield Row(work, seconds, *best, 20)


@benchmark
def weighted_columns(rng):
    X = rng.random((100, 10))
    Y = X @ rng.dirichlet(np.full(10, 0.3), 500).T + 0.02 * rng.standard_normal((100, 500))
    weights = rng.uniform(0.5, 2, Y.shape) * (rng.random(Y.shape) < 0.9)

    def model(W):
        loss = cp.sum_squares(cp.multiply(weights, X @ W - Y))
        return loss, [W >= 0, W <= 0.5, cp.sum(W, axis=0) == 1]

    yield compare("500 columns with weights, gaps and caps", (10, 500), model, target=None)
