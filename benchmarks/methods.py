"""The Dantzig set, the inverse ℓ∞ norm, and the default estimator."""

import time
from functools import partial

import cvxpy as cp
import dccp  # noqa: F401
import numpy as np
from harness import CLARABEL, Row, benchmark, regression, study, timed
from sklearn.linear_model import LassoCV
from sklearn.metrics import matthews_corrcoef

import cvxsimplex as cs
from cvxsimplex.estimators import SimplexRegression


def paper_regression(rng):
    """The simplex paper's experiment S1.2, with p = 500, s = 20 and n = 300."""
    X, _, truth = regression(rng, 300, 500)
    floor = 1.7 / 20 * np.sqrt(2 * np.log(500) / 300)
    truth[truth > 0] = floor + cs.project_simplex(truth[truth > 0] - floor, 1 - 20 * floor)
    return X, X @ truth + rng.standard_normal(300) / 20, truth


@study
def default_fit(rng):
    X, y, _ = paper_regression(rng)
    ours, theirs = (
        timed(partial(own.fit, X, y))[0] for own in (SimplexRegression(), LassoCV(positive=True))
    )
    yield (
        f"`SimplexRegression` at 300×500 takes {1e3 * ours:.0f} ms. `LassoCV`, which solves "
        f"another problem, takes {1e3 * theirs:.0f} ms"
    )
    scores = []
    for X, y, truth in (paper_regression(rng) for _ in range(300)):
        coef, oracle = SimplexRegression().fit(X, y).coef_, cs.simplex_lstsq(X[:, truth > 0], y)
        errors = np.linalg.norm(coef - truth), np.linalg.norm(oracle - truth[truth > 0])
        scores.append([*errors, matthews_corrcoef(truth > 0, coef > 0)])
    error, oracle, correlation = np.mean(scores, axis=0)
    yield (
        f"Regression at 300×500 with 20 weights and σ unknown, 300 trials: {error / oracle:.3f}× "
        f"the mean error of knowing the support, and a Matthews correlation of {correlation:.3f}"
    )


def over_dantzig_set(X, y, lam):
    x = cp.Variable(X.shape[1])
    inside = cs.DantzigSet(x, cp.sum_squares(X @ x - y) / len(y), lam)
    return cp.Problem(cp.Minimize(cs.neg_l2(x)), [inside]), x


@study
def compressed_sensing(rng):
    found = np.zeros(2)
    for X, y, truth in (regression(rng, 120, 500, 50, 0.0) for _ in range(200)):
        problem, x = over_dantzig_set(X, y, 0)
        cs.solve(problem)
        found += [np.allclose(x.value, truth), np.allclose(cs.simplex_lstsq(X, y), truth)]
    yield (
        f"50 of 500 weights from 120 exact measurements, 200 trials: "
        f"{found[0] / 200:.0%} recovered; the feasible "
        f"vertex from `simplex_lstsq`, {found[1] / 200:.0%}"
    )


def dantzig_by_dccp(X, y, values):
    """With the residual as a variable, which is DCCP's fastest form, and warm starts."""
    x, r = cp.Variable(X.shape[1], value=cs.simplex_lstsq(X, y)), cp.Variable(len(y))
    r.value, objectives = X @ x.value - y, []
    for lam in values:
        limits = [x >= 0, cp.sum(x) == 1, r == X @ x - y, cp.abs(2 * X.T @ r / len(y)) <= lam]
        problem = cp.Problem(cp.Maximize(cp.sum_squares(x)), limits)
        objectives.append(-problem.solve(method="dccp", **CLARABEL))
    return np.array(objectives)


@benchmark
def dantzig(rng):
    for n, p in [(150, 500), (100, 1000)]:
        X, y, _ = regression(rng, n, p)
        level = 0.05 * np.sqrt(2 * np.log(p) / n)
        for name, values in [
            ("one λ", level * np.array([2.0])),
            ("path of 3", level * np.linspace(1.5, 3, 3)),
        ]:

            def ours(X=X, y=y, values=values):
                lam = cp.Parameter(nonneg=True, value=values[0])
                problem = over_dantzig_set(X, y, lam)[0]
                return (
                    cs.path(problem, lam, values).objectives
                    if values.size > 1
                    else cs.solve(problem).value
                )

            (seconds, found), (theirs, peer) = (
                timed(ours),
                timed(partial(dantzig_by_dccp, X, y, values)),
            )
            note = f"‖β‖² is {np.mean(found / peer):.3f}× DCCP's"
            yield Row(f"`DantzigSet`, {name}, {n}×{p}", seconds, "DCCP", theirs, 20, note)


@benchmark
def inverse_linf(rng):
    (X, y, _), x = regression(rng, 150, 250), cp.Variable(250)
    loss = cp.sum_squares(X @ x - y) / 150

    def ours():
        return cs.solve(
            cp.Problem(cp.Minimize(loss + 0.01 * cs.inv_linf(x)), [cs.Simplex(x)])
        ).value

    seconds, value = timed(ours)
    pick, began = cp.Parameter(250), time.perf_counter()
    problem = cp.Problem(cp.Minimize(loss + 0.01 * cp.inv_pos(pick @ x)), [x >= 0, cp.sum(x) == 1])
    values = [problem.solve(**CLARABEL) for pick.value in np.eye(250)]
    assert np.isclose(value, min(values), rtol=1e-5)
    yield Row(
        "`inv_linf`, 150×250",
        seconds,
        "Clarabel, once for each entry",
        time.perf_counter() - began,
        100,
    )
