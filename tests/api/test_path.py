import cvxpy as cp
import numpy as np
import pytest
from references import A, assert_stationary, regression

import cvxsimplex as cs


def penalised(X, y):
    x, lam = cp.Variable(X.shape[1]), cp.Parameter(nonneg=True, name="λ")
    objective = cp.sum_squares(X @ x - y) / len(y) + lam * cs.neg_l2(x)
    return cp.Problem(cp.Minimize(objective), [cs.Simplex(x)]), lam, x


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_given_values_keep_their_order_and_leave_the_problem(solver):
    problem, lam, x = penalised(np.eye(3), A)
    lam.value, values = 0.123, np.array([0.5, 0.0, 0.9, 0.5]) / 3
    path = cs.path(problem, lam, values, solver=solver)
    expected = [cs.project_simplex(A / (1 - 3 * value)) for value in values]
    np.testing.assert_array_equal(path.values, values)
    np.testing.assert_allclose(path.solutions, expected, atol=1e-6)
    assert path.sizes.tolist() == [2, 3, 1, 2]
    assert path.objectives[0] == pytest.approx(-0.08)
    assert (lam.value, x.value, problem.status) == (0.123, None, None)


@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e8])
def test_own_grid_runs_from_least_squares_to_a_vertex(scale):
    X, y, _ = regression(0, 60, 100, s=10)
    path = cs.path(*penalised(scale * X, scale * y)[:2])
    assert path.values[0] == 0 and (np.diff(path.values) > 0).all() and path.sizes[-1] == 1
    np.testing.assert_allclose(path.solutions[0], cs.simplex_lstsq(X, y), atol=1e-10)
    assert len(set(path.sizes)) > 0.6 * path.sizes[0]
    for lam, x in zip(path.values / scale**2, path.solutions):
        assert_stationary(x, X.T @ (X @ x - y) / 60 - lam * x)
    np.testing.assert_allclose(path.values / scale**2, cs.path(*penalised(X, y)[:2]).values)


def test_own_grid_on_nasdaq(data):
    returns = np.diff(np.log(data("nasdaq2196")["prices"]), axis=0)[:208]
    path = cs.path(*penalised(returns - returns.mean(axis=0), np.zeros(208))[:2])
    assert path.sizes[0] > 100 and path.sizes[-1] == 1 and len(set(path.sizes)) > 30


def test_parameter_inside_the_loss():
    x, t = cp.Variable(3), cp.Parameter()
    problem = cp.Problem(cp.Maximize(-cp.sum_squares(x - t * A)), [cs.Simplex(x)])
    path = cs.path(problem, t, [-1, 0, 4])
    np.testing.assert_allclose(path.solutions, cs.project_simplex(np.outer([-1, 0, 4], A)))
    assert path.objectives[1] == pytest.approx(-1 / 3)


def test_plot_keeps_labels_as_text():
    path = cs.path(*penalised(np.eye(3), A)[:2])
    ax = path.plot(labels=["$a^$", "_b", "c"])
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [r"\$a^\$", "_b", "c"]
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), path.solutions[:, 0])


def test_bad_arguments():
    problem, lam, _ = penalised(np.eye(3), A)
    for arguments, cause in [
        ((cp.Parameter(),), "appears in the problem"),
        ((lam, []), "empty"),
        ((lam, [np.nan]), "NaN"),
        ((lam, [-1, 1]), "nonnegative"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cs.path(problem, *arguments)
    assert lam.value is None


def test_a_limit_without_a_range_is_an_error_in_the_input():
    x, limit = cp.Variable(3), cp.Parameter()
    for constraint in (x[0] <= limit, cs.Cardinality(x, limit)):
        empty = cp.Problem(cp.Minimize(cp.sum_squares(x)), [cs.Simplex(x), x >= 0.5, constraint])
        with pytest.raises(ValueError, match="No value of the Parameter is feasible"):
            cs.path(empty, limit)
    with pytest.raises(ValueError, match="Pass `values`.*unbounded"):
        cs.path(cp.Problem(cp.Maximize(cp.sum(x)), [x <= limit]), limit)
