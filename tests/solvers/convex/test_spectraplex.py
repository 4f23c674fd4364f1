"""The matrix case, stated declaratively."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import (
    ROUTES,
    assert_on_spectraplex,
    clarabel,
    measured_state,
    pauli_matrix,
    regression,
    seeds,
)

import cvxsimplex as cs
from cvxsimplex.core.operators import Design, MatrixDesign, Mixed, RankOneOperator, coordinates
from cvxsimplex.core.pauli import BasisOperator, PauliOperator
from cvxsimplex.inputs.paulis import parse_labels

routes = pytest.mark.parametrize("solver", ROUTES)


def hermitian(seed, m, is_complex=True):
    rng = np.random.default_rng(seed)
    M = rng.standard_normal((m, m)) + (1j * rng.standard_normal((m, m)) if is_complex else 0)
    return (M + M.conj().T) / 2


@given(seeds, st.integers(1, 6), st.booleans())
def test_pauli_expectations_equal_kronecker_products(seed, n_qubits, is_complex):
    labels = [
        "".join(own) for own in np.random.default_rng(seed).choice(list("IXYZ"), (12, n_qubits))
    ]
    B = hermitian(seed, 2**n_qubits, is_complex)
    expected = [np.trace(pauli_matrix(label) @ B).real for label in labels]
    atom = cs.pauli_expectations(B, [label.lower() for label in labels])
    np.testing.assert_allclose(atom.value, expected, atol=1e-11)
    np.testing.assert_allclose(atom.operator.explicit() @ coordinates(B), expected, atol=1e-11)


@given(seeds)
def test_operators_and_adjoints_are_pairs(seed):
    rng, (x, z, _) = np.random.default_rng(seed), parse_labels(["XYZ", "YYX", "ZZZ", "XYZ"])
    paulis = PauliOperator(x, z, 8, scale=rng.random(4))
    for operator, point in [
        (paulis, hermitian(seed, 8)),
        (PauliOperator(x, z, 8, is_complex=False), hermitian(seed, 8, False)),
        (BasisOperator.of(x, z, 8), hermitian(seed, 8)),
        (Mixed(rng.random((2, 4)), paulis), hermitian(seed, 8)),
        (MatrixDesign(rng.random((5, 18)), 3), hermitian(seed, 3)),
        (RankOneOperator(rng.random((5, 3))), hermitian(seed, 3, False)),
        (Design(rng.random((5, 3))), rng.random(3)),
    ]:
        r = rng.standard_normal(operator.forward(point).size)
        assert operator.forward(point) @ r == pytest.approx(
            np.vdot(point, operator.adjoint(r)).real
        )


@given(seeds, st.integers(1, 6), st.booleans())
def test_projection_is_optimal(seed, m, is_complex):
    M = hermitian(seed, m, is_complex)
    B = cs.project_spectraplex(M, trace=2)
    assert_on_spectraplex(B, 2)
    assert 2 * np.linalg.eigvalsh(M - B)[-1] <= np.vdot(M - B, B).real + 1e-10
    top = np.linalg.eigh(M)[1][:, -1]
    np.testing.assert_allclose(
        cs.project_spectraplex(M, max_rank=1), np.outer(top, top.conj()), atol=1e-9
    )


@routes
@pytest.mark.parametrize("share", [0.0, 0.6, 1.5])
@pytest.mark.parametrize("is_complex", [False, True])
def test_denoising_is_a_rescaled_projection(solver, share, is_complex):
    M, B = (
        hermitian(0, 4, is_complex) / 5,
        cp.Variable((4, 4), **{"hermitian" if is_complex else "symmetric": True}),
    )
    result = cs.solve(
        cp.Problem(cp.Minimize(cp.sum_squares(B - M) + share * cs.neg_l2(B)), [cs.Spectraplex(B)]),
        solver=solver,
    )
    expected = (
        cs.project_spectraplex(M / (1 - share))
        if share < 1
        else cs.project_spectraplex(M, max_rank=1)
    )
    assert_on_spectraplex(B.value)
    np.testing.assert_allclose(B.value, expected, atol=1e-4 if solver else 1e-7)
    assert np.linalg.matrix_rank(B.value, 1e-12) == np.linalg.matrix_rank(expected, 1e-12)
    assert solver or result.certified and result.route.startswith("native")


def test_diagonal_problem_equals_its_vector_problem():
    X, y, _ = regression(0, 12, 6)
    x, B = cp.Variable(6), cp.Variable((6, 6), symmetric=True)
    cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(X @ x - y) + cs.neg_l2(x)), [cs.Simplex(x)]))
    off_diagonal = cp.sum_squares(cp.multiply(1 - np.eye(6), B))
    cs.solve(
        cp.Problem(
            cp.Minimize(cp.sum_squares(X @ cp.diag(B) - y) + 5 * off_diagonal + cs.neg_l2(B)),
            [cs.Spectraplex(B)],
        )
    )
    np.testing.assert_allclose(B.value, np.diag(x.value), atol=1e-5)


STATE, LABELS, MEASURED = measured_state(0, 2, 1, 12, 0.05)
MATRICES = [pauli_matrix(label) for label in LABELS]
SPELLINGS = {
    "atom": lambda B: cs.pauli_expectations(B, LABELS),
    "real traces": lambda B: cp.hstack([cp.real(cp.trace(P @ B)) for P in MATRICES]),
    "traces": lambda B: cp.hstack([cp.trace(B @ P) for P in MATRICES]),
    "vec": lambda B: cp.real(
        np.array([P.conj().ravel("F") for P in MATRICES]) @ cp.vec(B, order="F")
    ),
    "reordered": lambda B: cs.pauli_expectations(B, LABELS[::-1])[::-1],
}


@routes
@pytest.mark.parametrize("name", SPELLINGS)
def test_spellings_match_a_plain_solve(solver, name):
    B = cp.Variable((4, 4), hermitian=True)
    plain = [B >> 0, cp.real(cp.trace(B)) == 1]
    expected = cp.Problem(
        cp.Minimize(cp.sum_squares(SPELLINGS["real traces"](B) - MEASURED)), plain
    ).solve(solver="CLARABEL")
    duals, ours = [c.dual_value for c in plain], cs.Spectraplex(B)
    objective = cp.Minimize(cp.sum_squares(SPELLINGS[name](B) - MEASURED))
    assert cp.Problem(objective, [ours]).solve(solver="CLARABEL") == pytest.approx(
        expected, abs=1e-6
    )
    for constraints in ([ours], plain, [B >> 0, cp.trace(B) == 1]):
        result = cs.solve(cp.Problem(objective, constraints), solver=solver)
        assert result.value == pytest.approx(expected, abs=1e-6) and result.certified
        assert result.route.startswith("conic" if solver else "native")
        assert_on_spectraplex(B.value)
    np.testing.assert_allclose(ours.psd_dual, duals[0], atol=2e-3)
    assert ours.trace_dual == pytest.approx(duals[1], abs=2e-3)


@routes
def test_nonconvex_problems_agree_with_native(solver):
    B = cp.Variable((4, 4), hermitian=True)
    loss = cp.sum_squares(cs.pauli_expectations(B, LABELS) - MEASURED) / 12
    for objective, constraints in [
        (loss + 0.02 * cs.neg_l2(B), [cs.Spectraplex(B)]),
        (cs.neg_l2(B), [cs.DantzigSet(B, loss, 0.04)]),
        (loss, [cs.Spectraplex(B), cs.Rank(B, 1)]),
    ]:
        problem = cp.Problem(cp.Minimize(objective), constraints)
        native = cs.solve(problem)
        assert native.route.startswith("native") and native.status == "optimal"
        assert cs.solve(problem, solver=solver).value == pytest.approx(native.value, abs=1e-5)
        assert max(constraint.violation() for constraint in constraints) < 1e-7


def test_empty_dantzig_set_on_both_routes():
    B = cp.Variable((4, 4), hermitian=True)
    loss = cp.sum_squares(cs.pauli_expectations(B, LABELS) - 1.3 * MEASURED) / 12
    problem = cp.Problem(cp.Minimize(cs.neg_l2(B)), [cs.DantzigSet(B, loss, 1e-3)])
    results = [cs.solve(problem, solver=solver) for solver in (None, "CLARABEL")]
    assert [result.status for result in results] == ["infeasible"] * 2
    least = [float(result.message.split()[-1][:-1]) for result in results]
    assert least[0] == pytest.approx(least[1], rel=1e-3)


@pytest.mark.parametrize("spelling", ["set", "equality"])
def test_penalty_recovers_where_feasibility_does_not(spelling):
    state, labels, y = measured_state(1, 7, 2, int(2.75 * 255), 0.0, is_complex=False)
    B = cp.Variable((128, 128), hermitian=True)
    measured = cs.pauli_expectations(B, labels)
    sets = (
        [cs.DantzigSet(B, cp.sum_squares(measured - y), 0)]
        if spelling == "set"
        else [cs.Spectraplex(B), measured == y]
    )
    cs.solve(cp.Problem(cp.Minimize(0), sets))
    assert np.linalg.norm(B.value - state) > 0.1
    cs.solve(cp.Problem(cp.Minimize(cs.neg_l2(B)), sets))
    assert np.linalg.norm(B.value - state) < 1e-6 and np.abs(measured.value - y).max() < 1e-8


@routes
def test_complex_data_needs_a_hermitian_variable(solver):
    Y, B, real = (
        pauli_matrix("Y"),
        cp.Variable((2, 2), hermitian=True),
        cp.Variable((2, 2), PSD=True),
    )
    assert cs.solve(
        cp.Problem(cp.Maximize(cp.real(cp.trace(Y @ B))), [cs.Spectraplex(B)]), solver=solver
    ).value == pytest.approx(1)
    with pytest.warns(cs.ModelWarning, match="hermitian=True"):
        cs.solve(
            cp.Problem(cp.Maximize(cp.real(cp.trace(Y @ real))), [cs.Spectraplex(real)]),
            solver=solver,
        )
    with pytest.warns(cs.ModelWarning, match="constant on the spectraplex.*neg_l2"):
        cs.solve(
            cp.Problem(cp.Minimize(cp.sum_squares(B - Y) + cp.normNuc(B)), [cs.Spectraplex(B)]),
            solver=solver,
        )


@routes
def test_plain_variables_inequalities_and_traces(solver):
    M, B = hermitian(1, 3, False), cp.Variable((3, 3))
    cs.solve(
        cp.Problem(cp.Minimize(cp.sum_squares(B - 1e6 * M)), [cs.Spectraplex(B, 1e6)]),
        solver=solver,
    )
    np.testing.assert_allclose(B.value / 1e6, cs.project_spectraplex(M), atol=1e-5)
    cs.solve(
        cp.Problem(
            cp.Minimize(cp.sum_squares(B - M)), [cs.Spectraplex(B), B[0, 1] == 0.1, B[2, 2] >= 0.5]
        ),
        solver=solver,
    )
    assert_on_spectraplex(B.value)
    assert abs(B.value[0, 1] - 0.1) < 1e-9 and B.value[2, 2] > 0.5 - 1e-9


def test_path_and_rank_selection():
    state, labels, y = measured_state(2, 4, 2, 200, 0.02)
    B, lam = cp.Variable((16, 16), hermitian=True), cp.Parameter(nonneg=True)
    loss = cp.sum_squares(cs.pauli_expectations(B, labels) - y) / 200
    path = cs.path(cp.Problem(cp.Minimize(loss + lam * cs.neg_l2(B)), [cs.Spectraplex(B)]), lam)
    assert path.sizes[0] > 2 and path.sizes[-1] == 1 and path.plot().get_ylabel() == "eigenvalue"
    for X in (labels, [pauli_matrix(label) for label in labels]):
        choice = cs.select(path, X, y)
        assert path.sizes[choice.index] == 2 and np.linalg.norm(choice.solution - state) < 0.08


def test_errors():
    B = cp.Variable((4, 4), hermitian=True)
    for call, cause in [
        (lambda: cs.pauli_expectations(B, ["XA"]), "letters"),
        (lambda: cs.pauli_expectations(B, ["XX", "X"]), "length"),
        (lambda: cs.pauli_expectations(B, ["XXX"]), "side 8"),
        (lambda: cs.pauli_expectations(B, "XX"), "list"),
        (lambda: cs.pauli_expectations(B, ["X" * 30]), "memory"),
        (lambda: cs.project_spectraplex([[1, 2], [0, 1]]), "Hermitian"),
        (lambda: cs.Spectraplex(cp.Variable((2, 3))), "square"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.raises(cp.DCPError):
        cp.Problem(cp.Minimize(0), [cs.Spectraplex(B), cs.Rank(B, 1)]).solve(solver="SCS")


@pytest.mark.parametrize("unit", [1e-6, 1e3, 1e6])
def test_each_equality_has_its_own_units(unit):
    rows = np.array([hermitian(seed, 4, False).ravel() for seed in range(5)])
    B, units = cp.Variable((4, 4), symmetric=True), np.array([unit, 1, 1, 1, 1])
    cost, images = cp.trace(hermitian(9, 4, False) @ B), rows @ np.eye(4).ravel() / 4
    plain = rows @ cp.vec(B, order="C") == images
    scaled = (units[:, None] * rows) @ cp.vec(B, order="C") == units * images
    exact = clarabel(cost, [B >> 0, cp.trace(B) == 1, plain])
    result = cs.solve(cp.Problem(cp.Minimize(cost), [cs.Spectraplex(B), scaled]))
    assert result.route.startswith("native") and result.value == pytest.approx(exact, abs=1e-6)
    np.testing.assert_allclose(units * scaled.dual_value, plain.dual_value, atol=1e-3)
    assert plain.violation() < 1e-8


@pytest.mark.parametrize("weight", [1e4, 1e8, 1e12])
def test_one_heavy_term_does_not_hide_the_rest(weight):
    B = cp.Variable((3, 3), symmetric=True)
    target = np.array([[0.6, 0.2, 0], [0.2, 0.3, 0], [0, 0, 0.1]])
    loss = weight * cp.square(B[0, 0] - 0.6) + cp.sum_squares(B - target)
    cs.solve(cp.Problem(cp.Minimize(loss), [cs.Spectraplex(B)]))
    np.testing.assert_allclose(B.value, target, atol=1e-5)


def test_an_equality_that_holds_only_on_a_face():
    B = cp.Variable((3, 3), symmetric=True)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(B - 1 / 3)), [cs.Spectraplex(B), B[0, 0] == 0])
    assert cs.solve(problem).value == pytest.approx(5 / 9 + 2 / 36)


def test_a_rank_limit_leaves_a_symmetric_saddle():
    B, diagonal = cp.Variable((3, 3), symmetric=True), np.array([0.5, 0.3, 0.2])
    for objective, more in [
        (cp.sum_squares(cp.diag(B) - diagonal), []),
        (0, [cp.diag(B) == diagonal]),
    ]:
        cs.solve(cp.Problem(cp.Minimize(objective), [cs.Spectraplex(B), cs.Rank(B, 1), *more]))
        np.testing.assert_allclose(B.value**2, np.outer(diagonal, diagonal), atol=1e-6)
