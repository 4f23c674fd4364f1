"""Sparse phase retrieval and sparse PCA."""

import tracemalloc
import warnings
from functools import partial

import baselines
import numpy as np
from harness import Row, benchmark, load, study, timed
from sklearn.decomposition import SparsePCA as PeerPCA

from cvxsimplex.estimators import SparsePCA, SparsePhaseRetrieval


def intensities(rng, n, s, flat=False, d=1000):
    signal = np.zeros(d)
    signal[rng.choice(d, s, replace=False)] = (
        rng.choice([-1, 1], s) if flat else rng.standard_normal(s)
    )
    X, signal = rng.standard_normal((n, d)), signal / np.linalg.norm(signal)
    return X, (X @ signal) ** 2 + 0.05 * rng.standard_normal(n), signal


def ours(X, y, s=None):
    with warnings.catch_warnings(action="ignore"):
        return SparsePhaseRetrieval().fit(X, y).coef_


def is_recovered(found, signal):
    return np.linalg.norm(found * np.sign(np.vdot(found, signal)) - signal) < 0.1 and found.any()


def half_point(draw, method, s, n):
    """The samples for 50% success, by a staircase of 30 trials that steps 8% up or down."""
    visited = []
    for trial in range(30):
        X, y, signal = draw(round(n))
        visited.append(n)
        n *= (1.2 if trial < 6 else 1.08) ** (-1 if is_recovered(method(X, y, s), signal) else 1)
    return round(np.exp(np.mean(np.log(visited[8:]))), -1)


@study
def phase_samples(rng):
    methods = {"told nothing": ours, "HTP with 100 starts": partial(baselines.htp, starts=100)}
    methods |= {"SPARTA": baselines.sparta, "CoPRAM": baselines.copram, "HTP": baselines.htp}
    for n, s, flat in [(200, 10, False), (280, 20, False), (300, 10, True), (600, 20, True)]:
        trials = (intensities(rng, n, s, flat) for _ in range(50))
        rate = np.mean([is_recovered(ours(X, y), signal) for X, y, signal in trials])
        halves = [
            half_point(partial(intensities, rng, s=s, flat=flat), own, s, n * guess)
            for own, guess in zip(methods.values(), [0.5, 0.8, 1.7, 1.6, 1.6])
        ]
        yield (
            f"Phase retrieval, d = 1000, {'±1' if flat else 'Gaussian'} "
            f"s = {s}: {rate:.0%} of 50 at n = {n}. "
            "Samples for 50%: "
            + ", ".join(f"{name} {half:.0f}" for name, half in zip(methods, halves))
        )


@benchmark
def phase_speed(rng):
    for n, s, flat in [(280, 20, False), (600, 20, True), (80, 20, True)]:
        trials = [intensities(rng, n, s, flat)[:2] for _ in range(5)]
        seconds = [
            timed(lambda f=f, own=trials, s=s: [f(X, y, s) for X, y in own])[0] / 5
            for f in (ours, partial(baselines.htp, starts=100))
        ]
        note = "too few samples: both fail" * (n == 80)
        yield Row(
            f"`SparsePhaseRetrieval`, {n}×1000", seconds[0], "HTP, 100 starts", seconds[1], 1, note
        )


@study
def phase_memory(rng):
    X, y, signal = intensities(rng, 1000, 50, d=20_000)
    tracemalloc.start()
    found = is_recovered(ours(X, y), signal)
    extra = tracemalloc.get_traced_memory()[1] / X.nbytes
    tracemalloc.stop()
    yield (
        f"Phase retrieval, 1000×20000, s = 50: {'' if found else 'not '}recovered, "
        f"in {1 + extra:.1f}× the memory of X"
    )


def spiked(rng, strength):
    spike = np.append(np.full(20, 20**-0.5), np.zeros(980))
    return rng.standard_normal((200, 1000)) + np.sqrt(strength) * np.outer(
        rng.standard_normal(200), spike
    ), spike


@benchmark
def pca(rng):
    colon = np.log(load("colon_alon")["X"])
    for name, X, alpha in [("200×1000", spiked(rng, 5)[0], 3.0), ("colon data", colon, 5.0)]:
        theirs, peer = timed(partial(PeerPCA(1, alpha=alpha, random_state=0).fit, X))
        k = np.count_nonzero(peer.components_)
        seconds, fit = timed(partial(SparsePCA(max_nonzeros=k).fit, X))
        gain = fit.explained_variance_[0] / np.var(X @ peer.components_[0], ddof=1)
        yield Row(
            f"`SparsePCA`, {name}",
            seconds,
            "scikit-learn",
            theirs,
            10,
            f"{gain:.2f}× its variance with {k} nonzeros",
        )


@study
def pca_overlap(rng):
    overlaps = [
        [
            abs(u @ spike)
            for u in (
                SparsePCA(max_nonzeros=20).fit(X).components_[0],
                baselines.truncated_power(np.cov(X.T), 20),
            )
        ]
        for X, spike in (spiked(rng, 2.5) for _ in range(30))
    ]
    own, peer = np.mean(overlaps, axis=0)
    yield (
        "Spiked covariance, 200×1000, s = 20, 30 trials: mean overlap "
        f"{own:.3f}; truncated power method with 30 starts, {peer:.3f}"
    )
