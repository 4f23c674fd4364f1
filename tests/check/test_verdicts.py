"""Statuses, certificates and bounds are true of the model that the user wrote."""

from dataclasses import replace
from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import A, best_on_faces, clarabel, maximise, minimise, regression, seeds

import cvxsimplex as cs
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.status import Status
from cvxsimplex.routes.conic import ConicRoute
from cvxsimplex.routes.native import NativeRoute
from cvxsimplex.routes.untouched import UntouchedRoute

routes = pytest.mark.parametrize("solver", [None, "CLARABEL"])
RETURNS = np.random.default_rng(0).normal(0.003, 0.02, (40, 8))
PROJECTED_A = A + 0.1 / 3


def projection(*more):
    x = cp.Variable(3)
    return x, minimise(cp.sum_squares(x - A), [cs.Simplex(x), *(own(x) for own in more)])


def spoil(monkeypatch, change, *kinds):
    """Make these routes give `change(outcome)`."""
    for kind in kinds:
        monkeypatch.setattr(kind, "solve", lambda *args, solve=kind.solve: change(solve(*args)))


def refuse(status):
    def change(outcome):
        raise NoSolution(status)

    return change


LIES = {
    "off the set": lambda own: replace(own, point=A, value=0.0, lower_bound=0.0),
    "a wrong value": lambda own: replace(own, point=np.eye(3)[0]),
    "a bound past the value": lambda own: replace(own, lower_bound=own.value + 1),
    "infeasible": refuse(Status.INFEASIBLE),
    "unbounded": refuse(Status.UNBOUNDED),
}


@pytest.mark.promise("Before any verdict", "goes to the next route")
@pytest.mark.parametrize("lie", LIES)
def test_a_wrong_answer_leads_to_another_route(lie, monkeypatch):
    spoil(monkeypatch, LIES[lie], NativeRoute)
    x, problem = projection()
    result = cs.solve(problem)
    assert result.certified and result.route.startswith("conic") and "failed" not in result.route
    np.testing.assert_allclose(x.value, PROJECTED_A, atol=1e-6)


@pytest.mark.promise("if none passes, the status says so", "| `optimal_inaccurate` |")
@pytest.mark.parametrize(
    "shift, status", [(1e-5, "optimal_inaccurate"), (0.1, "infeasible_inaccurate")]
)
def test_wrong_answers_on_every_route_give_an_honest_status(shift, status, monkeypatch):
    kinds = NativeRoute, ConicRoute, UntouchedRoute
    spoil(monkeypatch, lambda own: replace(own, point=own.point + shift), *kinds)
    _, problem = projection(lambda x: x[0] >= 0.4)  # which equal weights do not meet
    with pytest.warns(cs.LimitWarning, match="misses"):
        result = cs.solve(problem)
    assert (result.status, result.certified, result.bound) == (status, False, None)


@pytest.mark.promise("`history` holds the objective")
def test_a_step_that_went_up_stays_in_the_history(monkeypatch):
    spoil(monkeypatch, lambda own: replace(own, history=[1.0, 2.0, own.value]), NativeRoute)
    assert cs.solve(projection()[1]).history[:2] == [1.0, 2.0]


@pytest.mark.promise("linear constraints hold to 1e-9")
@routes
@given(seeds, st.sampled_from([1e-9, 1.0, 1e9]))
def test_constraints_hold_in_their_own_units(solver, seed, unit):
    (X, y, _), x = regression(seed, 12, 8), cp.Variable(8)
    rows = unit * np.random.default_rng(seed).random((3, 8))
    limits, ball = rows.mean(axis=1), [cp.norm(unit * x) <= 0.45 * unit] * (seed % 2)
    problem = minimise(cp.sum_squares(X @ x - y), [cs.Simplex(x), rows @ x <= limits, *ball])
    assert cs.solve(problem, solver=solver).status == "optimal"
    assert (rows @ x.value - limits <= 1e-9 * 2 * limits).all()
    assert not ball or np.linalg.norm(x.value) - 0.45 <= 1e-6 * 2 * 0.45


@pytest.mark.promise("a row of tiny numbers counts")
@routes
@pytest.mark.parametrize("size, n_rows", [(1e-8, 1), (1e-17, 1), (1e-40, 1), (1e-8, 2), (1e-12, 2)])
def test_a_truly_small_row_counts(solver, size, n_rows):
    rows, limits = np.array([[size, 0, 0], [1, 1, 1]]), np.array([0.2 * size, 2])
    x, problem = projection(lambda x: rows[:n_rows] @ x <= limits[:n_rows])
    assert cs.solve(problem, solver=solver).certified
    np.testing.assert_allclose(x.value, [0.2, 0.5, 0.3], atol=1e-6)


@pytest.mark.promise("is taken for rounding noise only")
@routes
def test_rounding_noise_is_no_constraint(solver):
    x = cp.Variable(3)
    noisy = (np.array([1, 2, 4]) + 1e-17j) @ x == 2
    result = cs.solve(minimise(cp.sum_squares(x - [0.5, 0.3, 0.2]), [cs.Simplex(x), noisy]))
    assert result.value == pytest.approx(3 / 1400)

    Q, y = np.linalg.qr([[0.3, 0.7, 0.2], [1, 1, 2], [1, 1, 0.5], [1, 1, 1]])[0], cp.Variable(4)
    for in_span in ((np.eye(4) - Q @ Q.T) @ y == 0, y == Q @ (Q.T @ y)):
        problem = minimise(cp.sum_squares(y - [0.6, 0.2, 0.1, 0.1]), [cs.Simplex(y), in_span])
        result = cs.solve(problem, solver=solver)
        assert result.certified and result.value == pytest.approx(1 / 1400)


@pytest.mark.parametrize("unit", [1e-12, 1.0])
def test_a_tiny_matrix_keeps_its_curvature(unit):
    x, total = cp.Variable(3), unit**-0.5
    form = cp.quad_form(x, unit * np.array([[2, 1, 0], [1, 3, 1], [0, 1, 4]]))
    result = cs.solve(maximise(form, [cs.Simplex(x, total), cp.norm(x) <= 2 * total]))
    assert result.value == pytest.approx(4)


@pytest.mark.parametrize("solver", [None, "HIGHS", "SCIPY"])
def test_small_data_is_neither_infeasible_nor_zero(solver):
    w, z = cp.Variable(8), cp.Variable(8, boolean=True)
    deviation = cp.norm1((RETURNS - RETURNS.mean(axis=0)) @ w) / 40
    few = [w <= z, cp.sum(z) <= 3]
    for problem, expected in [
        (minimise(deviation, [cs.Simplex(w)]), 0.004977066),
        (minimise(deviation, [cs.Simplex(w), *few]), 0.007005962),
        (
            maximise(
                RETURNS.mean(axis=0) @ w,
                [w >= 0, cp.sum(w) <= 1, cp.max(-RETURNS @ w) <= 0.01, *few],
            ),
            0.003875948,
        ),
    ]:
        assert cs.solve(problem, solver=solver).value == pytest.approx(expected, abs=1e-9)


def knapsack():
    """A problem, and its optimum by dynamic programming."""
    rng, taken = np.random.default_rng(0), cp.Variable(60, boolean=True)
    weights = rng.integers(1000, 10000, 60)
    values, capacity = weights + rng.integers(0, 30, 60), weights.sum() // 2
    best = np.zeros(capacity + 1)
    for weight, value in zip(weights, values):
        best[weight:] = np.maximum(best[weight:], best[:-weight] + value)
    return maximise(values @ taken, [weights @ taken <= capacity]), best[-1]


@pytest.mark.promise("| Mixed-integer |")
def test_a_knapsack_is_solved_and_bounded():
    problem, optimum = knapsack()
    result = cs.solve(problem)
    assert result.certified and result.value == optimum <= result.bound


@pytest.mark.promise("`bound` comes from a gap")
def test_a_rough_solve_gets_no_certificate():
    problem, optimum = knapsack()
    result = cs.solve(problem, solver="HIGHS", mip_rel_gap=0.01)
    assert result.value < optimum <= result.bound and not result.certified

    (X, y, _), x = regression(0, 30, 20), cp.Variable(20)
    problem = minimise(cp.norm1(X @ x - y), [cs.Simplex(x)])
    result = cs.solve(problem, solver="SCS", eps_abs=1e-2, eps_rel=1e-2)
    assert not result.certified
    assert result.bound is None or result.bound <= clarabel(problem.objective.expr, [cs.Simplex(x)])


def test_free_integers_are_rounded_and_certified():
    target, z = 10 * np.random.default_rng(0).standard_normal(8), cp.Variable(8, integer=True)
    assert cs.solve(minimise(cp.norm1(z - target))).certified
    np.testing.assert_array_equal(z.value, np.rint(target))


@pytest.mark.promise(
    "or on a constant in the objective", "without constants", "| `optimal` |", "is True only when"
)
@routes
@pytest.mark.parametrize("spelling", ["number", "parameter", "inside a product", "on the set"])
def test_a_constant_changes_no_verdict(solver, spelling):
    (X, y, _), x = regression(3, 6, 25, s=5), cp.Variable(25)
    objective = cp.sum_squares(X @ x - y) / 6 + 0.05 * cs.neg_l2(x)
    shifted = {
        "number": objective + 1e8,
        "parameter": objective + cp.Parameter(value=1e8),
        "inside a product": 2 * (objective / 2 + 5e7),
        "on the set": objective + 1e8 * cp.sum(x),
    }[spelling]
    plain = cs.solve(minimise(objective, [cs.Simplex(x)]), solver=solver, starts=4)
    point = x.value
    result = cs.solve(minimise(shifted, [cs.Simplex(x)]), solver=solver, starts=4)
    assert (result.status, result.certified) == (plain.status, False) == ("optimal", False)
    if spelling != "on the set":
        np.testing.assert_array_equal(x.value, point)


@pytest.mark.promise("An optimum near zero has no size", "| Convex |")
@routes
@pytest.mark.parametrize("unit", [1e-8, 1.0, 1e8])
def test_an_exact_fit_is_certified(solver, unit):
    (X, _, truth), x = regression(0, 20, 10), cp.Variable(10)
    problem = minimise(cp.sum_squares(unit * X @ x - unit * X @ truth), [cs.Simplex(x)])
    result = cs.solve(problem, solver=solver)
    assert result.certified and -1e-9 * unit**2 <= result.bound <= 1e-25 * unit**2


@pytest.mark.promise("| `neg_l2`, convex on the simplex's plane")
@pytest.mark.parametrize("weight, is_proved", [(0.01, True), (12.0, False), (200.0, True)])
def test_curvature_proves_a_penalised_optimum(weight, is_proved):
    (X, y, _), x = regression(1, 20, 6, s=6), cp.Variable(6)
    result = cs.solve(minimise(cp.sum_squares(X @ x - y) + weight * cs.neg_l2(x), [cs.Simplex(x)]))
    optimum = best_on_faces(2 * (X.T @ X - weight * np.eye(6)), -2 * X.T @ y)[0] + y @ y
    assert result.certified == is_proved and result.bound <= optimum + 1e-12
    assert not is_proved or result.value == pytest.approx(optimum)


@pytest.mark.promise("| `inv_linf`, or maximising")
@routes
def test_each_entry_is_tried_as_the_largest(solver):
    (X, y, _), x = regression(2, 10, 5, s=5), cp.Variable(5)
    loss = cp.sum_squares(X @ x - y)
    result = cs.solve(minimise(loss + cs.inv_linf(x), [cs.Simplex(x)]), solver=solver)
    optimum = min(clarabel(loss + cp.inv_pos(entry), [cs.Simplex(x)]) for entry in x)
    assert result.certified and result.value == pytest.approx(optimum)


@pytest.mark.promise("| `Cardinality`, `norm0` |", "Without `gap`, a proof gets about")
def test_a_limit_on_size_is_proved_where_that_is_cheap():
    (X, y, _), x = regression(0, 60, 30, s=30, noise=0), cp.Variable(30)
    loss = cp.sum_squares(X @ x - y) + 1e-3 * cp.sum_squares(x)
    two, ten, all_ = (
        cs.solve(minimise(loss, [cs.Simplex(x), cs.Cardinality(x, k)])) for k in (2, 10, 30)
    )
    H, c = 2 * (X.T @ X + 1e-3 * np.eye(30)), -2 * X.T @ y
    pairs = map(list, combinations(range(30), 2))
    best_pair = min(best_on_faces(H[np.ix_(own, own)], c[own])[0] for own in pairs) + y @ y
    assert (two.certified, ten.certified, all_.certified) == (True, False, True)
    assert two.value == pytest.approx(best_pair)
    assert clarabel(loss, [cs.Simplex(x)]) < ten.bound < ten.value
    assert ten == cs.solve(minimise(loss, [cs.Simplex(x), cs.Cardinality(x, 10)]))


@pytest.mark.promise("| `Rank` | The convex", "For `Rank` it is that of the problem without")
def test_a_limit_on_rank_is_proved_by_being_met():
    B = cp.Variable((3, 3), symmetric=True)
    loss = cp.sum_squares(B - np.diag([0.6, 0.4, -0.2]))
    one, two = (cs.solve(minimise(loss, [cs.Spectraplex(B), cs.Rank(B, r)])) for r in (1, 2))
    assert (one.certified, two.certified) == (False, True)
    assert one.bound == pytest.approx(0.04)


@pytest.mark.promise(
    "| `mixed_norm` | The decomposition",
    "it is the optimum with the norm replaced",
    "On factors a cheaper bound",
)
def test_the_bound_of_a_mixed_norm_is_its_relaxation():
    def denoised(target, gap=None):
        B = cp.Variable(target.shape)
        objective = cp.sum_squares(B - target) + 0.3 * cs.mixed_norm(B, 0.5)
        return B, cs.solve(minimise(objective), gap=gap)

    target = np.random.default_rng(0).standard_normal((3, 4))
    B, result = denoised(target, gap=1e-6)
    sides = cp.sum(cp.norm(B, axis=0)) + cp.sum(cp.norm(B, axis=1))
    relaxed = cp.normNuc(B) + 0.5 * sides + 0.25 * cp.sum(cp.abs(B))
    expected = clarabel(cp.sum_squares(B - target) + 0.3 * relaxed, [])
    assert result.bound == pytest.approx(expected, rel=1e-5)
    assert denoised(np.diag([3.0, 2.0]))[1].certified
    assert 0.9 * expected < denoised(target)[1].bound < expected
    assert denoised(np.outer(np.eye(330)[0], np.eye(320)[0]))[1].certified


@pytest.mark.promise("| `infeasible` |", "the duals hold the certificate")
@routes
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("shortfall", [1e-6, 0.1])
def test_the_duals_prove_infeasibility(solver, unit, shortfall):
    x = cp.Variable(3)
    signs, budget, goal = x >= 0, cp.sum(x) == 1, unit * A @ x >= unit * (0.5 + shortfall)
    result = cs.solve(minimise(cp.sum_squares(x), [signs, budget, goal]), solver=solver)
    assert (result.status, x.value) == ("infeasible", None)
    price = unit * goal.dual_value
    assert price > 0 and signs.dual_value.min() >= 0
    # The weighted sum of the constraints reads 0 · x + (a positive number) ≤ 0.
    slope = budget.dual_value - price * A - signs.dual_value
    assert np.abs(slope).max() < price * (0.5 + shortfall) - budget.dual_value


@pytest.mark.promise("gives the cause where it is plain")
def test_the_message_names_the_cause():
    assert "upper bounds sum to 0.6" in cs.solve(projection(lambda x: x <= 0.2)[1]).message


@pytest.mark.promise("| `unbounded` |")
def test_unbounded_is_told_from_far_away():
    t = cp.Variable()
    for slope in (1e-12, 1.0):
        assert cs.solve(minimise(slope * t, [t <= 1])).status == "unbounded" and t.value is None
    assert cs.solve(minimise(-t + 1e-12 * t**2)).value == pytest.approx(-2.5e11)
    assert cs.solve(maximise(t, [1e-12 * t <= 1])).value == pytest.approx(1e12)


@pytest.mark.promise("| `infeasible_inaccurate` |", "| `unbounded_inaccurate` |")
def test_a_failed_search_claims_no_proof():
    x = cp.Variable(2)
    outside_and_inside = minimise(x[0], [cp.norm(x) >= 2, cp.norm(x) <= 1])
    running_away = minimise(cp.sum_squares(x) - 2 * cp.sum_squares(x - 1))
    for problem, status in [(outside_and_inside, "infeasible"), (running_away, "unbounded")]:
        with pytest.warns(cs.LimitWarning):
            assert cs.solve(problem).status == f"{status}_inaccurate" and x.value is None


@pytest.mark.promise("those of its last convex step")
@routes
def test_duals_of_a_nonconvex_problem_meet_its_stationarity(solver):
    (X, y, _), x = regression(0, 8, 20), cp.Variable(20)
    simplex = cs.Simplex(x)
    cs.solve(minimise(cp.sum_squares(X @ x - y) + 2 * cs.neg_l2(x), [simplex]), solver=solver)
    gradient = 2 * X.T @ (X @ x.value - y) - 4 * x.value
    np.testing.assert_allclose(gradient + simplex.sum_dual, simplex.nonneg_dual, atol=1e-4)


@pytest.mark.promise("A spectraplex solution is Hermitian")
@pytest.mark.parametrize("solver", [None, "CLARABEL", "SCS"])
def test_a_hermitian_solution_and_its_duals(solver):
    C, B = np.array([[1, 1j], [-1j, 2]]), cp.Variable((2, 2), hermitian=True)
    spectraplex = cs.Spectraplex(B, 3)
    result = cs.solve(minimise(cp.real(cp.trace(C @ B)), [spectraplex]), solver=solver)
    assert result.value == pytest.approx(3 * np.linalg.eigvalsh(C)[0])
    np.testing.assert_array_equal(B.value, B.value.conj().T)
    assert B.value.trace() == pytest.approx(3, abs=1e-12)
    assert np.linalg.eigvalsh(B.value)[0] >= -3e-12
    stationarity = C + spectraplex.trace_dual * np.eye(2) - spectraplex.psd_dual
    np.testing.assert_allclose(stationarity, 0, atol=1e-6)


@pytest.mark.promise("The same call gives the same answer")
@routes
def test_what_a_plain_solve_left_is_no_start(solver):
    x = cp.Variable(3)
    problem = minimise(cs.neg_l2(x), [cs.Simplex(x)])
    cs.solve(problem, solver=solver)
    default = x.value.argmax()
    other = (default + 1) % 3
    for warm_start, expected in [(False, default), (True, other)]:
        maximise(x[other], [cs.Simplex(x)]).solve(solver="CLARABEL")
        cs.solve(problem, solver=solver, warm_start=warm_start)
        assert x.value.argmax() == expected


@pytest.mark.parametrize("loss", [cp.norm1, cp.norm, lambda r: cp.sum(cp.huber(r, 0.05))])
def test_an_intercept_of_a_billion(loss):
    (X, y, _), x, level = regression(0, 20, 8), cp.Variable(8), cp.Variable()
    expected = clarabel(loss(X @ x + level - y), [])
    result = cs.solve(minimise(loss(X @ x + level - (y + 1e9))))
    assert result.status == "optimal" and result.value == pytest.approx(expected, rel=1e-4)


def test_whole_numbers_the_size_of_timestamps():
    starts, end, now = cp.Variable(8, integer=True), cp.Variable(), 1.7e9
    order = [starts >= now, starts[1:] >= starts[:-1] + 3, end >= starts + 3]
    assert cs.solve(minimise(end - now, order)).value == 24


def test_a_trend_in_calendar_years():
    y, x = np.random.default_rng(0).standard_normal(20), cp.Variable(4)
    expected = clarabel(cp.norm1(np.vander(np.arange(20.0), 4) @ x - y), [])
    result = cs.solve(minimise(cp.norm1(np.vander(np.arange(2000.0, 2020), 4) @ x - y)))
    assert result.status == "optimal" and result.value == pytest.approx(expected, rel=1e-6)


def test_costs_that_differ_in_the_ninth_digit():
    costs, z = np.random.default_rng(0).random(8), cp.Variable(8, boolean=True)
    cs.solve(minimise((costs + 1e9) @ z, [cp.sum(z) == 3]))
    assert set(np.flatnonzero(z.value)) == set(costs.argsort()[:3])


@pytest.mark.filterwarnings("ignore::cvxsimplex.LimitWarning")
def test_an_objective_past_the_solvers_range_is_not_infeasible():
    t = cp.Variable()
    assert cs.solve(minimise(cp.exp(t), [t >= 25])).status.startswith("optimal") and t.value >= 25


def test_the_solution_lies_in_the_objectives_domain():
    costs, plan = np.random.default_rng(0).random((4, 5)), cp.Variable((4, 5))
    objective = cp.sum(cp.multiply(costs, plan)) - 0.01 * cp.sum(cp.entr(plan))
    problem = minimise(objective, [cp.sum(plan, axis=0) == 0.2, cp.sum(plan, axis=1) == 0.25])
    assert cs.solve(problem).value == pytest.approx(objective.value)


def test_an_intercept_of_a_billion_beside_a_simplex():
    rng, x, level = np.random.default_rng(7), cp.Variable(8), cp.Variable()
    X = rng.normal(size=(40, 8))
    y = X[:, :3] @ [0.5, 0.3, 0.2] + 0.1 * rng.normal(size=40)
    expected = clarabel(cp.norm1(X @ x + level - y), [cs.Simplex(x)])
    result = cs.solve(minimise(cp.norm1(X @ x + level - y - 1e9), [cs.Simplex(x)]))
    assert [result.value, result.bound] == pytest.approx([expected] * 2, rel=2e-5)
