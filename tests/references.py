"""Problem generators, and answers that owe nothing to the package."""

import os
import subprocess
import sys
import textwrap
from functools import reduce
from itertools import combinations, product

import cvxpy as cp
import numpy as np
from hypothesis import strategies as st
from scipy.optimize import nnls

import cvxsimplex as cs

A = np.array([0.5, 0.3, 0.1])
ROUTES = [None, "CLARABEL", "SCS"]
seeds = st.integers(0, 2**31)


def regression(seed, n, p, s=3, noise=0.05):
    rng = np.random.default_rng(seed)
    X, truth = rng.standard_normal((n, p)), np.zeros(p)
    truth[rng.choice(p, min(s, p), replace=False)] = rng.dirichlet(np.full(min(s, p), 5.0))
    return X, X @ truth + noise * rng.standard_normal(n), truth


def nnls_weights(X, y):
    """Simplex least squares by SciPy's nonnegative least squares."""
    shifted = X - y[:, None]
    stacked = np.vstack([shifted / (np.abs(shifted).max() or 1.0), np.ones(X.shape[1])])
    u = nnls(stacked, np.eye(len(stacked))[-1], maxiter=100 * X.shape[1] + 100)[0]
    return u / u.sum()


def best_on_faces(H, c):
    """The global minimum of ½xᵀHx + c·x on the simplex, from every face's stationary point."""
    p, best = len(c), (np.inf, None)
    for size in range(1, p + 1):
        for face in map(list, combinations(range(p), size)):
            kkt = np.block([[H[np.ix_(face, face)], np.ones((size, 1))], [np.ones(size), 0]])
            x = np.zeros(p)
            x[face] = np.linalg.lstsq(kkt, np.append(-c[face], 1), rcond=None)[0][:-1]
            if x.min() >= 0 and abs(x.sum() - 1) < 1e-9 and x @ H @ x / 2 + c @ x < best[0]:
                best = (x @ H @ x / 2 + c @ x, x)
    return best


def clarabel(objective, constraints):
    """The optimal value by plain CVXPY, at tight tolerances."""
    problem = cp.Problem(cp.Minimize(objective), constraints)
    tight = {"tol_gap_abs": 1e-10, "tol_gap_rel": 1e-10, "tol_feas": 1e-10}
    return problem.solve(solver="CLARABEL", **tight)


def assert_on_simplex(x, total=1.0):
    assert x.min() >= 0
    assert abs(x.sum() - total) <= 1e-12 * total


def assert_stationary(x, gradient, tol=1e-6):
    """No vertex is downhill, relative to the gradient's size."""
    assert gradient @ x - gradient.min() * x.sum() <= tol * np.abs(gradient).max() * x.sum()


def assert_on_spectraplex(B, trace=1.0):
    assert np.array_equal(B, B.conj().T)
    assert abs(B.trace() - trace) <= 1e-12 * trace
    assert np.linalg.eigvalsh(B)[0] >= -1e-12 * trace


PAULIS = {
    "I": [[1, 0], [0, 1]],
    "X": [[0, 1], [1, 0]],
    "Y": [[0, -1j], [1j, 0]],
    "Z": [[1, 0], [0, -1]],
}


def pauli_matrix(label):
    return reduce(np.kron, (np.array(PAULIS[letter], complex) for letter in label))


def measured_state(seed, n_qubits, rank, n, noise, is_complex=True):
    """A state with nearly equal eigenvalues, random Pauli labels, and their noisy expectations."""
    rng, shape = np.random.default_rng(seed), (2**n_qubits, rank)
    root = rng.standard_normal(shape) + 1j * is_complex * rng.standard_normal(shape)
    root /= np.linalg.norm(root)
    numbers = rng.choice(4**n_qubits, n, replace=False)
    labels = ["".join("IXYZ"[k >> 2 * q & 3] for q in range(n_qubits)) for k in numbers]
    values = []
    for label in labels:
        image = root.reshape((2,) * n_qubits + (rank,))
        for axis, letter in enumerate(label):
            if letter != "I":
                image = np.moveaxis(np.tensordot(PAULIS[letter], image, (1, axis)), 0, axis)
        values.append(np.vdot(root, image).real)
    return root @ root.conj().T, labels, values + noise * rng.standard_normal(n)


def minimise(objective, constraints=()):
    return cp.Problem(cp.Minimize(objective), list(constraints))


def maximise(objective, constraints=()):
    return cp.Problem(cp.Maximize(objective), list(constraints))


def in_new_process(code, **environment):
    """What a script prints. One that hangs fails the test."""
    command, env = [sys.executable, "-c", textwrap.dedent(code)], {**os.environ, **environment}
    return subprocess.check_output(command, env=env, text=True, timeout=120).strip()


def counts_of(state, shots, seed=0):
    rng, n_qubits, counts = np.random.default_rng(seed), len(state).bit_length() - 1, {}
    for basis in product("XYZ", repeat=n_qubits):
        frame = reduce(np.kron, (np.linalg.eigh(PAULIS[letter])[1][:, ::-1] for letter in basis))
        chances = np.diag(frame.conj().T @ state @ frame).real.clip(0)
        drawn = rng.multinomial(shots or rng.integers(300, 3000), chances / chances.sum())
        counts["".join(basis)] = as_dictionary(drawn)
    return counts


def as_dictionary(row):
    return {format(k, f"0{len(row).bit_length() - 1}b"): count for k, count in enumerate(row)}


def builder(loss=cp.sum_squares, intercept=False, limits=lambda x: [], extra=lambda x: 0):
    def build(X, y):
        x, lam = cp.Variable(10, name="weights"), cp.Parameter(nonneg=True)
        residual = X @ x - y + (cp.Variable(name="level") if intercept else 0)
        objective = loss(residual) / len(y) + extra(x) + lam * cs.neg_l2(x)
        return minimise(objective, [cs.Simplex(x), *limits(x)]), lam

    return build
