"""General convex-minus-convex models against DCCP. Each gives (convex, concave, constraints)."""

from functools import partial
from itertools import combinations

import cvxpy as cp
import dccp  # noqa: F401
import numpy as np
from harness import CLARABEL, Row, regression, study, timed

import cvxsimplex as cs


def on_simplex(loss, penalty, n, p):
    def build(rng):
        (X, y, _), x = regression(rng, n, p, s=8), cp.Variable(p)
        return loss(X @ x - y) / n, penalty(x), [x >= 0, cp.sum(x) == 1]

    return build


def square_roots(rng):
    x, truth, M = (
        cp.Variable(100),
        np.append(10 * rng.random(20), np.zeros(80)),
        rng.standard_normal((55, 100)),
    )
    return 0, cp.sum(cp.sqrt(x)), [M @ x == M @ truth]


def farthest_point(rng):
    x = cp.Variable(30)
    return (
        0,
        -cp.norm(x - rng.standard_normal(30)),
        [cp.norm(rng.standard_normal((40, 30)) @ x) <= 10],
    )


def circles(rng):
    centres, radii = cp.Variable((10, 2)), 1 + 4 * rng.random(10)
    apart = [
        cp.norm(centres[i] - centres[j]) >= radii[i] + radii[j]
        for i, j in combinations(range(10), 2)
    ]
    return cp.max(cp.max(cp.abs(centres), axis=1) + radii), 0, apart


def boolean(rng):
    x, M = cp.Variable(40), rng.standard_normal((40, 40))
    return (
        cp.norm(M @ x - M @ rng.choice([-1, 1], 40) - 2 * rng.standard_normal(40)),
        0,
        [cp.square(x) == 1],
    )


def discs(rng):
    points, length = cp.Variable((31, 2)), cp.Variable()
    constraints = [
        points[0] == 0,
        points[-1] == 10,
        cp.norm(cp.diff(points), axis=1) <= length / 30,
    ]
    centres = np.linspace(2, 8, 4)[:, None] + rng.uniform(-1, 1, (4, 2))
    return (
        length,
        0,
        constraints + [cp.norm(points - np.tile(c, (31, 1)), axis=1) >= 1 for c in centres],
    )


def phases(rng):
    """Complex phase retrieval, with the real and imaginary parts side by side."""
    n, m = 32, 96
    A = rng.standard_normal((m, n)) + 1j * rng.standard_normal((m, n))
    magnitudes = np.abs(A @ (rng.standard_normal(n) + 1j * rng.standard_normal(n)))
    real, imag = cp.Variable(n), cp.Variable(n)
    fields = cp.vstack([A.real @ real - A.imag @ imag, A.imag @ real + A.real @ imag])
    return cp.Constant(1.0), 0, [cp.norm(fields, axis=0) == magnitudes]


def low_pass_filter(rng):
    taps, stopband = cp.Variable(10), cp.Variable()
    angles = np.outer(np.linspace(0, np.pi, 100), np.arange(10))
    edge = rng.integers(15, 25)

    def gain(band):
        return cp.norm(
            cp.vstack([np.cos(angles[band]) @ taps, np.sin(angles[band]) @ taps]), axis=0
        )

    limits = [gain(slice(edge)) >= 0.9, gain(slice(edge + 10)) <= 1.1]
    return stopband, 0, [*limits, gain(slice(edge + 10, None)) <= stopband]


def sparse_singular_vector(rng):
    x = cp.Variable(50)
    return cp.norm(rng.standard_normal((50, 50)) @ x), 0, [cp.norm(x) == 1, cp.norm1(x) <= 3]


def collisions(rng):
    """Two vehicles swap sides on the least fuel, and keep their distance."""
    n_steps, tick = 40, 0.25
    starts = np.array([[-2.0, 0.0], [2.0, 0.0]]) + rng.uniform(-0.2, 0.2, (2, 2))
    fuel, constraints, paths = 0, [], []
    for start in starts:
        position, velocity = cp.Variable((n_steps + 1, 2)), cp.Variable((n_steps + 1, 2))
        force = cp.Variable((n_steps, 2))
        constraints += [
            cp.diff(position) == tick * velocity[:-1],
            cp.diff(velocity) == tick * (force - 0.1 * velocity[:-1]),
            cp.abs(force) <= 0.5,
            position[0] == start,
            position[-1] == -start,
            velocity[0] == 0,
            velocity[-1] == 0,
        ]
        fuel += cp.sum(cp.abs(force))
        paths.append(position)
    return fuel, 0, [*constraints, cp.norm(paths[0] - paths[1], axis=1) >= 0.6]


def signed_covariance(rng):
    """Gaussian likelihood, where the signs of the covariances are known."""
    n, n_samples = 8, 16
    root = rng.standard_normal((n, n)) * (rng.random((n, n)) < 0.25) + np.eye(n)
    truth, samples = root @ root.T, root @ rng.standard_normal((n, n_samples))
    cov = cp.Variable((n, n), PSD=True)
    signs = [cp.multiply(np.sign(truth), cov) >= 0, cp.multiply(truth == 0, cov) == 0]
    return cp.matrix_frac(samples, cov) / n_samples, cp.log_det(cov), signs


def by_us(build, seed, solver):
    convex, concave, constraints = build(np.random.default_rng(seed))
    problem = cp.Problem(cp.Minimize(convex + concave), constraints)
    return cs.solve(problem, seed=seed, solver=solver).value


def by_dccp(build, seed):
    convex, concave, constraints = build(np.random.default_rng(seed))
    objective, settings = convex + concave, {}
    if isinstance(concave, cp.Expression):
        for x in concave.variables():
            x.value = np.eye(x.shape[0]) if x.is_psd() else np.full(x.shape, 1 / x.size)
    if isinstance(convex, cp.Expression) and isinstance(concave, cp.Expression):
        level, settings = cp.Variable(value=0.0), {"tau_ini": 2.0}
        objective, constraints = convex + level, [*constraints, concave <= level]
    problem = cp.Problem(cp.Minimize(objective), constraints)
    try:
        problem.solve(method="dccp", seed=seed, **CLARABEL, **settings)
    except (dccp.utils.NonDCCPError, cp.SolverError, ValueError):
        return np.nan
    if problem.status == "optimal" and not np.isfinite((convex + concave).value):
        for x in concave.variables():  # a rounding error outside the domain is not a failure
            x.value = np.maximum(x.value, 0)
    return (convex + concave).value if problem.status == "optimal" else np.nan


def compare(rng, route, models):
    solver = "CLARABEL" if route == "conic" else None  # some of those models are native too
    for name, build in models.items():
        seeds = rng.integers(10**6, size=5).tolist()
        ours, found = np.transpose([timed(partial(by_us, build, own, solver), 0) for own in seeds])
        theirs, peer = np.transpose([timed(partial(by_dccp, build, own), 0) for own in seeds])
        failures = {"we": ~np.isfinite(found), "DCCP": ~np.isfinite(peer)}
        notes = [f"{who} failed on {own.sum()} of 5" for who, own in failures.items() if own.any()]
        is_solved = np.isfinite(found) & np.isfinite(peer)
        if is_solved.any():
            excess = (found - peer)[is_solved] / np.abs(peer[is_solved])
            notes.append(f"our mean objective is {excess.mean():+.2%}")
        for own, its in zip(ours, theirs):
            group = f"The {route} route against DCCP"
            yield Row(f"{name} ({route})", own, "DCCP", its, None, "; ".join(notes), group)


def entropy(x):
    return 0.01 * cp.sum(cp.entr(x))


def logarithm(x):
    return 0.002 * cp.sum(cp.log(x + 0.01))


def squares(x):
    return -0.1 * cp.sum_squares(x)


@study
def conic(rng):
    models = {
        "Absolute loss, negative ℓ₂": on_simplex(cp.norm1, squares, 60, 100),
        "Absolute loss, negative ℓ₂, 150×500": on_simplex(cp.norm1, squares, 150, 500),
        "Huber loss, logarithm": on_simplex(lambda r: cp.sum(cp.huber(r, 0.1)), logarithm, 60, 100),
        "Norm loss, entropy": on_simplex(lambda r: 8 * cp.norm(r), entropy, 30, 40),
        "Recovery with square roots": square_roots,
        "Farthest point of an ellipsoid": farthest_point,
        "Covariance with known signs": signed_covariance,
    }
    yield from compare(rng, "conic", models)


@study
def native(rng):
    penalties = {"Entropy": entropy, "Logarithm": logarithm, "Negative ℓ₂": squares}
    models = {
        f"{name}, 150×500": on_simplex(cp.sum_squares, own, 150, 500)
        for name, own in penalties.items()
    }
    yield from compare(rng, "native", models)


@study
def handed_over(rng):
    models = {
        "Circle packing": circles,
        "Boolean least squares": boolean,
        "Path around discs": discs,
        "Collision avoidance": collisions,
        "Complex phase retrieval": phases,
        "Low-pass filter": low_pass_filter,
        "Sparse singular vector": sparse_singular_vector,
    }
    yield from compare(rng, "dccp", models)
