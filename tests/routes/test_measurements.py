"""Declared models of states, processes and detectors, against conic solvers."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from references import assert_on_spectraplex, minimise, seeds

import cvxsimplex as cs

SIX = np.array([[1, 0], [0, 1], [1, 1], [1, -1], [1, 1j], [1, -1j]]) / np.sqrt(
    [[1]] * 2 + [[2]] * 4
)


def complex_normal(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def agrees_with_scs(problem, rel=1e-5):
    expected = problem.solve(solver="SCS", eps=1e-9)
    result = cs.solve(problem)
    assert result.route.startswith("native") and result.certified
    assert result.value == pytest.approx(expected, rel=rel, abs=1e-8)
    assert result.bound <= expected + 1e-7 * abs(expected) + 1e-9


@given(seeds)
def test_probabilities_are_traces(seed):
    rng = np.random.default_rng(seed)
    kets, halves, root = (complex_normal(rng, *shape) for shape in [(3, 2), (4, 3, 3), (6, 6)])
    matrices, state = halves + halves.conj().transpose(0, 2, 1), root @ root.conj().T
    effects = [np.kron(np.outer(ket, ket.conj()), matrix) for ket in kets for matrix in matrices]
    expected = [np.trace(effect @ state).real for effect in effects]
    for given_as in (effects, (kets, matrices)):
        np.testing.assert_allclose(cs.measurement_probabilities(state, given_as).value, expected)


LIKELIHOODS = {
    "multinomial": lambda counts, p: -counts @ cp.log(p),
    "Poisson": lambda counts, p: cp.sum(900 * p) - counts @ cp.log(900 * p + 0.5),
    "divergence": lambda counts, p: cp.sum(cp.kl_div(counts, 900 * p)),
    "with a ridge": lambda counts, p: -counts @ cp.log(p) + 100 * cp.sum_squares(p),
}


@pytest.mark.parametrize("likelihood", LIKELIHOODS)
@pytest.mark.parametrize("is_bell", [False, True], ids=["mixed", "outcomes that never occur"])
def test_likelihoods(likelihood, is_bell):
    rng = np.random.default_rng(0)
    root = np.array([[1], [0], [0], [1]]) if is_bell else complex_normal(rng, 4, 2)
    state = root @ root.conj().T / np.linalg.norm(root) ** 2
    counts = rng.poisson(900 * cs.measurement_probabilities(state, (SIX, SIX)).value.clip(0))
    B = cp.Variable((4, 4), hermitian=True)
    loss = LIKELIHOODS[likelihood](counts, cs.measurement_probabilities(B, (SIX, SIX)))
    agrees_with_scs(minimise(loss / counts.sum(), [cs.Spectraplex(B)]))
    assert_on_spectraplex(B.value)


def process_data(noise):
    """The Choi matrix of amplitude damping, and what it gives."""
    kraus = np.array([[[1, 0], [0, 0.7**0.5]], [[0, 0.3**0.5], [0, 0]]])
    vectors = kraus.transpose(0, 2, 1).reshape(2, 4)
    choi = vectors.T @ vectors
    exact = cs.measurement_probabilities(choi, (SIX.conj(), SIX)).value
    return choi, (exact + noise * np.random.default_rng(0).standard_normal(36)).clip(0)


def process_model():
    J = cp.Variable((4, 4), hermitian=True)
    constraints = [J >> 0, cp.partial_trace(J, (2, 2), axis=1) == np.eye(2)]
    p = cs.measurement_probabilities(J, (SIX.conj(), SIX))
    return J, p, constraints


@pytest.mark.parametrize("is_likelihood", [False, True])
def test_a_process_preserves_the_trace(is_likelihood):
    choi, y = process_data(0.01)
    J, p, constraints = process_model()
    agrees_with_scs(
        minimise(-y @ cp.log(p) if is_likelihood else cp.sum_squares(p - y), constraints)
    )
    assert np.max(constraints[1].violation()) < 1e-8 and np.linalg.norm(J.value - choi) < 0.1


def test_a_process_of_low_rank():
    choi, y = process_data(0.01)
    J, p, constraints = process_model()
    loss = cp.sum_squares(p - y)
    for objective, limits in [(loss, [cs.Rank(J, 2)]), (loss + 0.1 * cs.neg_l2(J), [])]:
        result = cs.solve(minimise(objective, [*constraints, *limits]))
        assert result.route.startswith("native") and np.linalg.matrix_rank(J.value, 1e-7) == 2
        assert np.max(constraints[1].violation()) < 1e-8 and np.linalg.norm(J.value - choi) < 0.15


def test_a_detector_is_a_process_with_a_classical_output():
    dark = np.array([[0.9, 0.05j], [-0.05j, 0.2]])
    povm = np.kron(dark, np.diag([1, 0])) + np.kron(np.eye(2) - dark, np.diag([0, 1]))
    y = cs.measurement_probabilities(povm, (SIX, np.eye(2))).value
    J = cp.Variable((4, 4), hermitian=True)
    loss = cp.sum_squares(cs.measurement_probabilities(J, (SIX, np.eye(2))) - y)
    result = cs.solve(minimise(loss, [J >> 0, cp.partial_trace(J, (2, 2), axis=1) == np.eye(2)]))
    assert result.route.startswith("native")
    np.testing.assert_allclose(J.value[::2, ::2], dark, atol=1e-5)


@pytest.mark.parametrize("labels, y", [(["ZZ"], [0.0]), (["ZI", "IZ", "ZZ"], [0.0, 0.0, 0.0])])
def test_a_rank_limit_leaves_a_symmetric_saddle(labels, y):
    B = cp.Variable((4, 4), hermitian=True)
    loss = cp.sum_squares(cs.pauli_expectations(B, labels) - y)
    assert cs.solve(minimise(loss, [cs.Spectraplex(B), cs.Rank(B, 1)])).value < 1e-10
