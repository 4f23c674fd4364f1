"""How often the default solve of a small nonconvex model finds a point, and the best one."""

import time
import warnings

import cvxpy as cp
import numpy as np
from everyday import returns
from harness import Row, benchmark, by_daqp, fastest, regression, study, timed, window
from scipy.optimize import minimize

import cvxsimplex as cs

N_MODELS = 100
N_STARTS = 200

PENALTIES = {
    "`neg_l2`": lambda x, rng: rng.uniform(0.2, 1.5) * cs.neg_l2(x),
    "`inv_l2`": lambda x, rng: rng.uniform(0.02, 0.3) * cs.inv_l2(x),
    "concave penalties": lambda x, rng: (
        rng.uniform(0.05, 0.5)
        * cp.sum(
            [cp.entr(x), cp.sqrt(x), cp.log(x + 0.02) / 5, cp.minimum(x, 0.1)][rng.integers(4)]
        )
    ),
}


def is_miss(value, best):
    return value > best + 1e-5 * (1 + abs(best))


@study
def penalties(rng):
    for name, penalty in PENALTIES.items():
        n_missed = 0
        for _ in range(N_MODELS):
            p = rng.integers(5, 13)
            X, y, _ = regression(rng, rng.integers(4, 25), p, s=rng.integers(2, p), noise=0.3)
            x = cp.Variable(p)
            objective = cp.sum_squares(X @ x - y) / len(y) + penalty(x, rng)
            problem = cp.Problem(cp.Minimize(objective), [cs.Simplex(x)])
            best = cs.solve(problem, starts=N_STARTS, seed=1).value
            n_missed += is_miss(cs.solve(problem).value, best)
        yield (
            f"Small problems with {name}: the best of {N_STARTS} starts is missed in "
            f"{n_missed} of {N_MODELS}"
        )


def constrained(kind, rng):
    """A target, and smooth rows g(x) ≤ 0 or = 0 that some point of the simplex meets.

    The rows take NumPy or CVXPY as their module.
    """
    p = rng.integers(3, 8)
    point, target = rng.dirichlet(np.ones(p), 2)
    root, A, B = rng.standard_normal((3, p, p))
    S = root @ root.T
    rows = {
        "a floor on a quadratic": lambda x, m: point @ S @ point - x @ S @ x,
        "a quadratic equality": lambda x, m: x @ S @ x - point @ S @ point,
        "products": lambda x, m: m.multiply(A[:2] @ x, B[:2] @ x) - (A @ point * (B @ point))[:2],
        "zero or at least": lambda x, m: m.multiply(x, 0.25 - x),
        "a ratio": lambda x, m: A[0] @ point / (point @ S @ point) - A[0] @ x / (x @ S @ x),
    }
    return target, rows[kind], "equality" in kind


def by_slsqp(target, rows, is_equality, rng):
    constraints = [
        {"type": "eq", "fun": lambda x: x.sum() - 1},
        {"type": "eq" if is_equality else "ineq", "fun": lambda x: -rows(x, np)},
    ]
    runs = (
        minimize(
            lambda x: (x - target) @ (x - target),
            start,
            bounds=[(0, 1)] * target.size,
            constraints=constraints,
            tol=1e-10,
        )
        for start in rng.dirichlet(np.full(target.size, 0.5), N_STARTS)
    )
    return min((run.fun for run in runs if run.success), default=np.inf)


@study
def constraints(rng):
    kinds = [
        "a floor on a quadratic",
        "a quadratic equality",
        "products",
        "zero or at least",
        "a ratio",
    ]
    n_missed = n_without_point = 0
    for kind in kinds * (N_MODELS // len(kinds)):
        target, rows, is_equality = constrained(kind, rng)
        x = cp.Variable(target.size)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            limit = rows(x, cp) == 0 if is_equality else rows(x, cp) <= 0
            problem = cp.Problem(cp.Minimize(cp.sum_squares(x - target)), [cs.Simplex(x), limit])
            result = cs.solve(problem)
            best = by_slsqp(target, rows, is_equality, rng)
        n_without_point += x.value is None
        n_missed += is_miss(result.value, best)
        if result.status != "optimal" or is_miss(result.value, best):
            print(f"    {kind}: {result.status}, {result.value:.6g} against {best:.6g}")
    yield (
        f"{N_MODELS} small feasible problems with nonconvex constraints: no point in "
        f"{n_without_point}, and the best of {N_STARTS} starts of SLSQP is missed in "
        f"{n_missed}"
    )


@benchmark
def sharpe_ratio(rng):
    R = window(rng, "sp500_476", 230, 476)
    mean, cov, factor = R.mean(axis=0), np.cov(R.T), (R - R.mean(axis=0)) / np.sqrt(len(R) - 1)

    def as_ratio():
        w = cp.Variable(476)
        ratio = mean @ w / cp.sqrt(cp.quad_form(w, cov, assume_PSD=True))
        return cs.solve(cp.Problem(cp.Maximize(ratio), [cs.Simplex(w)]))

    def homogenised(variance, method):
        y = cp.Variable(476)
        problem = cp.Problem(cp.Minimize(variance(y)), [y >= 0, mean @ y == 1])
        return problem.solve(solver="CLARABEL", direct_solve_method=method) ** -0.5

    forms = {
        "covariance": lambda y: cp.quad_form(y, cov, assume_PSD=True),
        "returns": lambda y: cp.sum_squares(factor @ y),
    }
    peers = {
        f"Clarabel, homogenised, on the {name} ({method})": lambda f=form, m=method: homogenised(
            f, m
        )
        for name, form in forms.items()
        for method in ("qdldl", "faer")
    }
    seconds, result = timed(as_ratio)
    assert result.certified
    peers["DAQP, homogenised"] = lambda: by_daqp(2 * cov, 0 * mean, [mean], [1], [1]) ** -0.5
    work = "The largest Sharpe ratio, 476 stocks"
    best = fastest(work, peers, lambda value: 1 - value / result.value, 1e-5)
    yield Row(work, seconds, *best, 20)


@study
def sparse_risk_parity(rng):
    cov = np.cov(returns("sp500_476")[:, rng.choice(476, 100, replace=False)].T)
    w = cp.Variable(100)
    contributions = cp.multiply(w, cov @ w)
    problem = cp.Problem(cp.Minimize(cp.max(contributions)), [cs.Simplex(w), cs.Cardinality(w, 10)])
    began = time.perf_counter()
    cs.solve(problem)
    held = contributions.value[w.value > 0]
    yield (
        f"Risk parity on 10 of 100 stocks: {time.perf_counter() - began:.2g} s, with contributions "
        f"equal to {np.ptp(held) / held.mean():.0e}"
    )
