"""What results look like, as text, frames and pictures; and progress while they are made."""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pytest
from references import builder, minimise, regression

import cvxsimplex as cs
from cvxsimplex import estimators
from cvxsimplex.core import options

X, y, _ = regression(0, 40, 10)


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


def frontier():
    """The least ‖w‖² with w₀ ≥ floor is floor² + (1 − floor)² from ½ to 1; past 1 there is none."""
    w, floor = cp.Variable(2), cp.Parameter(name="floor")
    problem = minimise(cp.sum_squares(w), [cs.Simplex(w), w[0] >= floor])
    return cs.path(problem, floor, [0.9, 0.5, 2, 0.7])


def test_a_result_prints_its_verdict_and_gap():
    w = cp.Variable(2)
    lines = str(cs.solve(minimise(cp.sum_squares(w), [cs.Simplex(w)]))).splitlines()
    assert lines[:2] == ["status  optimal, certified to the gap below", "value   0.5"]
    local = cs.Result(2.0, "optimal", False, 1.5, "native", [2.0])
    assert "not certified" in str(local) and "gap     0.25" in str(local)
    assert "certified" not in str(cs.solve(minimise(w[0], [cs.Simplex(w), w >= 1])))


def test_a_path_as_a_frame():
    path = frontier()
    frame = path.to_frame(["size", "value"])
    assert frame.index.name == "floor" and frame.index.tolist() == [0.9, 0.5, 2, 0.7]
    np.testing.assert_allclose(frame["size"], [0.9, 0.5, np.nan, 0.7])
    frame.iloc[0] = 0.0
    assert path.to_frame().iloc[0, 0] == pytest.approx(0.9)
    with pytest.raises(ValueError, match="2 labels"):
        path.to_frame("abc")


def test_a_path_as_a_frontier():
    def second_weight(w):
        return w[1]

    ax = frontier().plot_frontier()
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[0.5, 0.5], [0.7, 0.58], [0.9, 0.82]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("floor", "objective")
    ax = frontier().plot_frontier("size", second_weight)
    np.testing.assert_allclose(ax.lines[0].get_xydata(), [[2, 0.5], [2, 0.3], [2, 0.1]])
    assert ax.get_ylabel() == "second weight"
    with pytest.raises(ValueError, match="risk"):
        frontier().plot_frontier("risk")


def test_a_selection_as_its_scores():
    choice = cs.select(cs.path(*builder()(X, y), [1, 0, 0.1]), X, y)
    scores, chosen = choice.plot().lines
    assert scores.get_xydata().tolist() == [
        [choice.path.values[k], choice.scores[k]] for k in (1, 2, 0)
    ]
    assert chosen.get_xydata().tolist() == [[choice.value, choice.scores.min()]]


def test_scores_go_back_to_the_span_of_the_components():
    fit = estimators.SparsePCA(3, max_nonzeros=6).fit(X + 5)
    weights = np.linalg.lstsq(fit.components_.T, (X - X.mean(axis=0)).T)[0]
    restored = fit.inverse_transform(fit.transform(X + 5))
    np.testing.assert_allclose(restored, weights.T @ fit.components_ + X.mean(axis=0) + 5)
    with pytest.raises(ValueError, match="3 scores"):
        fit.inverse_transform(X)


def solved(model, **settings):
    def call(verbose):
        x = cp.Variable(10)
        objective, *limits = model(x, cp.sum_squares(X @ x - y))
        cs.solve(minimise(objective, [cs.Simplex(x), *limits]), verbose=verbose, **settings)

    return call


def on_matrices(verbose):
    B = cp.Variable((10, 10))
    cs.solve(minimise(cp.sum_squares(B - X[:10]) + cs.mixed_norm(B, 1)), verbose=verbose)


LONG_CALLS = [
    ("CCCP step", solved(lambda x, loss: [loss + 5 * cs.neg_l2(x)], starts=1)),
    ("conic solves", solved(lambda x, loss: [loss, cp.sum_squares(x) >= 0.8], starts=1)),
    ("piece", solved(lambda x, loss: [loss + cs.inv_linf(x)], solver="CLARABEL")),
    ("Dinkelbach", solved(lambda x, loss: [loss / (1 + x[0])])),
    ("rank", on_matrices),
    ("refits", lambda verbose: cs.select(cs.path(*builder()(X, y)), X, y, verbose=verbose)),
    ("folds", lambda verbose: cs.cross_validate(builder(), X, y, verbose=verbose)),
    ("gap", lambda verbose: cs.mixture_weights(X**2, verbose=verbose)),
    ("folds", lambda verbose: estimators.SimplexRegression(cv=3, verbose=verbose).fit(X, y)),
    ("targets", lambda verbose: estimators.SimplexRegression(verbose=verbose).fit(X, X[:, :3])),
    ("folds", lambda verbose: estimators.MixtureDensity(verbose=verbose).fit(y)),
    ("components", lambda verbose: estimators.SparsePCA(2, verbose=verbose).fit(X)),
]


@pytest.mark.parametrize("shown, call", LONG_CALLS)
def test_progress_is_shown_only_under_verbose(shown, call, capsys, monkeypatch):
    monkeypatch.setattr(options, "REPORT_INTERVAL", 0.0)
    call(False)
    assert not any(capsys.readouterr())
    call(True)
    assert shown in "".join(capsys.readouterr())
