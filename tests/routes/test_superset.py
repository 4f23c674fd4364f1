"""Whatever `problem.solve()` takes of convex and mixed-integer models, we take too."""

import copy

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from cvxpy.transforms.partial_optimize import partial_optimize
from references import A, maximise, minimise

import cvxsimplex as cs
from cvxsimplex.routes import conic as route

HERMITIAN = np.array([[1, 1j], [-1j, 2]])
TARGETS = np.array([[0.5, 0.1], [0.3, 0.2], [0.1, 0.9]])
NOTHING = np.zeros(3, dtype=bool)


def on_simplex(objective, *more):
    x = cp.Variable(3)
    return minimise(objective(x), [cs.Simplex(x), *(own(x) for own in more)])


def squares(x):
    return cp.sum_squares(x - A)


def logic():
    p, q = cp.Variable(boolean=True), cp.Variable(boolean=True)
    return maximise((p & q) - 0.3 * p + 0.1 * (p ^ q) + 0.01 * ~q, [(p | q) == 1])


def support_function(x):
    v = cp.Variable(3)
    return cp.suppfunc(v, [cp.norm(v) <= 1])(x - A)


def minimised_out(x):
    u = cp.Variable(3)
    return partial_optimize(minimise(cp.sum(u), [u >= x - A, u >= A - x]), [u], [x], "CLARABEL")


def perspective(x):
    s = cp.Variable(nonneg=True)
    return cp.perspective(squares(x), s) + s


def complex_trace():
    B = cp.Variable((2, 2), hermitian=True)
    return minimise(cp.trace(B), [B >> HERMITIAN])


MODELS = {
    "logic": logic,
    "suppfunc": lambda: on_simplex(support_function),
    "partial_optimize": lambda: on_simplex(minimised_out),
    "perspective": lambda: on_simplex(perspective),
    "indicator": lambda: on_simplex(lambda x: squares(x) + cp.transforms.indicator([x <= 0.4])),
    "an empty constraint": lambda: on_simplex(squares, lambda x: x[NOTHING] <= 0.1),
    "an empty term": lambda: on_simplex(lambda x: squares(x) + cp.sum(x[NOTHING])),
    "a form of a product with zero": lambda: on_simplex(
        lambda x: cp.quad_form(0 * x - A, np.eye(3) + 1)
    ),
    "a complex objective that is real": complex_trace,
    "no variables": lambda: minimise(3),
    "only a Parameter": lambda: maximise(cp.Parameter(value=2.0) ** 2, [True]),
    "unbounded": lambda: minimise(cp.Variable()),
}


def plain_solve(problem):
    return problem.solve(solver="HIGHS" if problem.is_mixed_integer() else "CLARABEL")


def kind_of(value):
    return sp.issparse(value), np.shape(value), getattr(value, "dtype", None)


def assert_as_in_cvxpy(build):
    theirs, ours = build(), build()
    expected, value = plain_solve(theirs), ours.solve(method="cccp")
    assert (ours.status, value) == (theirs.status, pytest.approx(expected, abs=1e-6))
    assert isinstance(value, float)
    for own, other in zip(ours.variables(), theirs.variables()):
        assert kind_of(own.value) == kind_of(other.value)


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    assert_as_in_cvxpy(MODELS[name])


def test_a_false_constraint_without_variables():
    assert cs.solve(minimise(3, [cp.Constant(2) <= 1])).status == "infeasible"


@pytest.mark.parametrize(
    "attributes",
    [
        {"diag": True, "nonneg": True},
        {"symmetric": True, "nonneg": True},
        {"PSD": True, "bounds": [0, 0.4]},
        {"integer": True, "bounds": [-0.5, 2.5]},
        {"sparsity": ([0, 1], [1, 1]), "nonneg": True},
        {"boolean": [(0, 0)], "integer": [(1, 1)]},
        {"imag": True},
    ],
    ids=lambda attributes: " and ".join(attributes),
)
@pytest.mark.filterwarnings("ignore:.*sparse CVXPY expression")
def test_combined_attributes(attributes):
    def build():
        Z = cp.Variable((2, 2), **attributes)
        return minimise(cp.sum(cp.abs(Z - np.array([[1.3, -2], [0.7, 3.6]]))))

    assert_as_in_cvxpy(build)


@pytest.mark.parametrize("kind", ["symmetric", "hermitian"])
@pytest.mark.parametrize("trace", [1e-3, 1, 5, 1e3])
def test_the_state_of_greatest_entropy(kind, trace):
    B = cp.Variable((3, 3), **{kind: True})
    result = cs.solve(maximise(cp.von_neumann_entr(B), [cs.Spectraplex(B, trace)]))
    assert result.value == pytest.approx(-trace * np.log(trace / 3), rel=1e-6)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_sets_of_a_transpose(solver):
    W, B = cp.Variable((3, 2)), cp.Variable((2, 2), hermitian=True)
    result = cs.solve(
        minimise(cp.sum_squares(W - TARGETS), [cs.Simplex(W.T, axis=1)]), solver=solver
    )
    np.testing.assert_allclose(W.value, TARGETS + [0.1 / 3, -0.2 / 3], atol=1e-6)
    assert result.route.startswith("conic" if solver else "native")

    pure = [cs.Spectraplex(B.T), cs.Rank(B.H, 1)]
    cs.solve(minimise(cp.sum_squares(B - HERMITIAN), pure), solver=solver)
    top = np.linalg.eigh(HERMITIAN)[1][:, -1]
    np.testing.assert_allclose(B.value, np.outer(top, top.conj()), atol=1e-4)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_deep_copies(solver):
    x, B, G = cp.Variable(3), cp.Variable((2, 2), hermitian=True), cp.Variable((3, 2))
    for problem in [
        minimise(cs.neg_l2(x), [cs.DantzigSet(x, squares(x), 0.3)]),
        minimise(cp.sum_squares(cs.pauli_expectations(B, ["X", "Y"]) - 0.9), [cs.Spectraplex(B)]),
        minimise(squares(x) + cs.weighted_l1(x, [np.inf, 1, 2]), [cs.Simplex(x)]),
        minimise(cp.sum_squares(G - TARGETS) + 0.1 * cs.mixed_norm(G, 0.5)),
    ]:
        copied = cs.solve(copy.deepcopy(problem), solver=solver)
        assert copied.value == pytest.approx(cs.solve(problem, solver=solver).value)


@pytest.mark.promise("goes to the solver as you wrote it")
def test_a_model_that_we_cannot_read_is_passed_on(monkeypatch):
    def unreadable(statement):
        raise NotImplementedError("an atom from the future")

    monkeypatch.setattr(route, "Program", unreadable)
    result = cs.solve(on_simplex(lambda x: cp.pnorm(x - A, 4)))
    assert "as written" in result.route and result.value == pytest.approx(0.1 / 3**0.75)


def test_solver_options_reach_the_solver():
    problem = on_simplex(lambda x: cp.norm(x - A))
    with pytest.warns(cs.LimitWarning):
        problem.solve(method="cccp", solver="SCS", max_iters=2)
    with pytest.raises(ValueError, match="no_such_option"):
        on_simplex(cp.max).solve(method="cccp", solver="HIGHS", no_such_option=1)
    with pytest.raises(ValueError, match="name that solver"):
        problem.solve(method="cccp", max_iters=2)


@pytest.mark.promise("Values, duals and errors have the types")
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_duals_have_cvxpys_types(solver):
    x = cp.Variable(3)
    problem = minimise(squares(x), [x >= 0, cp.sum(x) == 1, x[:1] <= 0.4])

    def types():
        values = [problem.value, x.value, *(own.dual_value for own in problem.constraints)]
        return [(isinstance(own, float), np.shape(own)) for own in values]

    plain_solve(problem)
    expected = types()
    problem.solve(method="cccp", solver=solver)
    assert types() == expected


@pytest.mark.promise("Values, duals and errors have the types")
def test_errors_have_cvxpys_types():
    p = cp.Parameter(value=2.0)
    for error, problem, options in [
        (cp.DCPError, on_simplex(lambda x: cp.sqrt(cp.abs(x[0] - 0.5))), {}),
        (cp.error.ParameterError, on_simplex(lambda x: cp.Parameter() * x[0]), {}),
        (cp.DPPError, on_simplex(lambda x: p * (p * x[0])), {"enforce_dpp": True}),
        (cp.SolverError, on_simplex(squares), {"solver": "NO_SUCH_SOLVER"}),
        (cp.SolverError, on_simplex(lambda x: cp.norm(x - A)), {"solver": "OSQP"}),
    ]:
        with pytest.raises(error):
            problem.solve(method="cccp", **options)
