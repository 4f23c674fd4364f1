"""Our implementations of other methods. Those for sparse phase retrieval and PCA are told s."""

import numpy as np


def largest(values, s):
    return np.argpartition(-np.abs(values), s - 1)[:s]


def placed(values, support, d):
    x = np.zeros(d, values.dtype)
    x[support] = values
    return x


def spectral_start(X, y, s, orthogonal=False):
    """The leading eigenvector of a weighted covariance, on the s largest marginals."""
    support = largest(y @ np.abs(X) ** 2, s)
    rows = X[:, support]
    if orthogonal:  # only the sixth of the rows that is most aligned with the signal
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        weights = np.isin(
            np.arange(y.size), largest(y / np.sum(X[:, support] ** 2, axis=1), y.size // 6)
        )
    else:
        weights = y
    direction = np.linalg.eigh((rows.conj().T * weights) @ rows)[1][:, -1]
    return placed(direction * np.sqrt(y.mean()), support, X.shape[1])


def least_squares_on(X, target, support):
    A = X[:, support]
    return placed(np.linalg.solve(A.conj().T @ A, A.conj().T @ target), support, X.shape[1])


def sparta(X, y, s):
    """Sparse truncated amplitude flow."""
    y = y.clip(0)
    x, amplitudes = spectral_start(X, y, s, orthogonal=True), np.sqrt(y)
    for _ in range(200):
        z = X @ x
        step = x - ((z - amplitudes * np.sign(z)) * (np.abs(z) >= amplitudes / 1.7)) @ X / y.size
        support = largest(step, s)
        x = np.bincount(support, step[support], x.size)
    return x


def copram(X, y, s):
    """Alternating between the signs and CoSaMP."""
    y = y.clip(0)
    x = spectral_start(X, y, s)
    for _ in range(30):
        target, before = np.sqrt(y) * np.sign(X @ x), x
        for _ in range(3):
            merged = np.union1d(np.flatnonzero(x), largest((target - X @ x) @ X, 2 * s))
            wide = least_squares_on(X, target, merged)
            x = wide * np.isin(np.arange(x.size), largest(wide, s))
        if np.allclose(x, before):
            break
    return x


def htp(X, y, s, starts=1):
    """Hard thresholding pursuit. Further starts are one-sparse, on the largest marginals."""
    y = y.clip(0)
    amplitudes, best = np.sqrt(y), (np.inf, None)
    for start in [None, *np.argsort(-(y @ np.abs(X) ** 2))[: starts - 1]]:
        x = (
            spectral_start(X, y, s)
            if start is None
            else np.sqrt(y.mean()) * (np.arange(X.shape[1]) == start)
        )
        support = np.flatnonzero(x)
        for _ in range(50):
            z = X[:, support] @ x[support]
            target, before = amplitudes * np.sign(z), x
            support = largest(x + 0.95 * ((target - z).conj() @ X).conj() / y.size, s)
            x = least_squares_on(X, target, support)
            if np.allclose(x, before):
                break
        best = min(best, (np.linalg.norm(np.abs(X @ x) - amplitudes), x), key=lambda own: own[0])
    return best[1]


def truncated_power(S, s, starts=30):
    """The truncated power method, from the coordinates of largest variance."""
    found = []
    for start in np.argsort(-S.diagonal())[:starts]:
        u = 1.0 * (np.arange(len(S)) == start)
        for _ in range(50):
            image = u[u != 0] @ S[u != 0]
            u = image * np.isin(np.arange(len(S)), largest(image, s))
            u /= np.linalg.norm(u)
        found.append(u)
    return max(found, key=lambda u: u @ S @ u)


def r_rho_r(probabilities, weighted_sum, frequencies, dim, gap):
    """The RρR iteration for a complete measurement, until λ_max(R) − 1 is under `gap`.

    That bounds what the mean log-likelihood can still gain. It is tested at every tenth step.
    """
    state = np.eye(dim, dtype=complex) / dim
    for step in range(10**6):
        R = weighted_sum(frequencies / np.maximum(probabilities(state), 1e-300))
        if step % 10 == 0 and np.linalg.eigvalsh(R)[-1] - 1 <= gap:
            break
        state = R @ state @ R
        state /= state.trace().real
    return state
