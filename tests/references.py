"""Problem generators, and answers that owe nothing to the package."""

from itertools import combinations

import cvxpy as cp
import numpy as np
from hypothesis import strategies as st
from scipy.optimize import nnls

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
