"""Mixture weights, unmixing, and more workers."""

import os
import subprocess
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from harness import Row, benchmark, load, study, timed

import cvxsimplex as cs

MIXSQP = """
a <- commandArgs(TRUE); L <- matrix(readBin(a[1], "double", 20000 * as.integer(a[2])), 20000)
t <- system.time(fit <- mixsqp::mixsqp(L, control = list(verbose = FALSE)))[["elapsed"]]
cat(t, format(mean(log(L %*% fit$x)), digits = 15))
"""


@benchmark
def mixtures(rng):
    samples = rng.standard_normal(20_000) * np.sqrt(1 + rng.choice([0, 1, 9], 20_000))
    for p, target in [(100, 10), (800, 100)]:
        scales = np.hypot(1, np.append(0, np.geomspace(0.05, 2 * np.abs(samples).max(), p - 1)))
        L = np.exp(-((samples[:, None] / scales) ** 2) / 2) / scales
        seconds, w = timed(partial(cs.mixture_weights, L))
        with tempfile.TemporaryDirectory() as folder:
            L.T.tofile(Path(folder) / "L")
            command = [os.environ.get("RSCRIPT", "Rscript"), "-e", MIXSQP, f"{folder}/L", str(p)]
            theirs, likelihood = map(float, subprocess.check_output(command).split())
        shortfall = np.log(L @ w).mean() - likelihood
        assert shortfall >= -1e-7
        note = f"its mean log-likelihood is {shortfall:.0e} lower" * bool(shortfall > 1e-6)
        yield Row(f"`mixture_weights`, 20000×{p}", seconds, "mixsqp", theirs, target, note)
    L = np.exp(-((samples[:, None] - np.linspace(samples.min(), samples.max(), 800)) ** 2) / 2)
    ours, product = timed(partial(cs.mixture_weights, L))[0], timed(lambda: L.T @ L)[0]
    yield (
        f"`mixture_weights` on 20000 samples and a grid of 800 locations: {ours:.2g} s, or "
        f"{ours / product:.1f}× one product LᵀL"
    )


@benchmark
def unmixing(rng):
    import spams

    own = load("jasper_ridge")
    Y = np.asfortranarray(rng.choice(own["counts"] / own["scale"], 5000, replace=False, axis=1))
    for name, X in [("4 endmembers", own["endmembers"]), ("529 spectra", own["library"])]:
        X = np.asfortranarray(X)
        ours, W = timed(partial(cs.simplex_lstsq, X, Y))
        theirs, Z = timed(partial(spams.decompSimplex, Y, X, computeXtX=True, numThreads=1))
        assert np.sum((X @ W - Y) ** 2) <= np.sum((X @ Z - Y) ** 2) * (1 + 1e-9)
        yield Row(f"5000 pixels of Jasper Ridge, {name}", ours, "SPAMS", theirs, 2)
    one, two = (timed(partial(cs.simplex_lstsq, X, Y, n_jobs=count))[0] for count in (1, 2))
    yield f"Jasper Ridge with 529 spectra: two workers are {one / two:.2f}× as fast as one"


@benchmark
def digits(rng):
    import spams
    from sklearn.datasets import load_digits

    images = rng.permutation(load_digits().data / 16).T
    Y = np.asfortranarray(images[:, 300:])
    for n_atoms in (8, 300):
        X = np.asfortranarray(images[:, :n_atoms])
        ours, W = timed(partial(cs.simplex_lstsq, X, Y))
        theirs, Z = timed(partial(spams.decompSimplex, Y, X, computeXtX=True, numThreads=1))
        assert np.sum((X @ W - Y) ** 2) <= np.sum((X @ Z - Y) ** 2) * (1 + 1e-9)
        yield Row(f"1497 digits, {n_atoms} atoms", ours, "SPAMS", theirs, 2)


@study
def many_pixels(rng):
    own, measures = load("jasper_ridge"), []
    X, Y = own["endmembers"] * own["scale"], np.asfortranarray(np.tile(own["counts"], 100))
    for count in (100_000, 1_000_000):
        seconds, W = timed(partial(cs.simplex_lstsq, X, Y[:, :count]), 3)
        tracemalloc.start()
        cs.simplex_lstsq(X, Y[:, :count])
        measures.append((seconds, (tracemalloc.get_traced_memory()[1] - W.nbytes) / 1e6))
        tracemalloc.stop()
    (small, less), (large, more) = measures
    yield (
        f"From 100000 to a million pixels: {large / small:.1f}× the time; working "
        f"memory beyond the output {less:.1f} MB, then {more:.1f} MB"
    )
