"""Complex phase retrieval, and bilinear measurements under the mixed norm."""

import tracemalloc
from functools import partial

import baselines
import cvxpy as cp
import numpy as np
import scipy.fft
import scipy.linalg
from harness import study, timed
from mixed import half_point, is_recovered, ours
from scipy.sparse.linalg import LinearOperator

import cvxsimplex as cs

LENGTH = 256  # of a signal


def complex_signal(rng, d, s):
    signal = np.zeros(d, complex)
    signal[rng.choice(d, s, replace=False)] = rng.standard_normal(2 * s).view(complex)
    return signal / np.linalg.norm(signal)


def gaussian_rows(rng, n):
    return rng.standard_normal((n, 2 * LENGTH)).view(complex) / 2**0.5


def coded_rows(rng, n):
    """A random n of the rows of eight masked Fourier transforms."""
    masks = 1j ** rng.integers(4, size=(8, 1, LENGTH))
    return rng.permutation((scipy.linalg.dft(LENGTH) * masks).reshape(-1, LENGTH))[:n]


def complex_trial(rng, rows, n, s=10):
    X, signal = rows(rng, n), complex_signal(rng, LENGTH, s)
    return X, np.abs(X @ signal) ** 2 + 0.02 * rng.standard_normal(len(X)), signal


@study
def complex_samples(rng):
    for name, rows in [("Gaussian", gaussian_rows), ("coded diffraction", coded_rows)]:
        draw = partial(complex_trial, rng, rows)
        own = half_point(draw, ours, 10, 100)
        peer = half_point(draw, partial(baselines.htp, starts=100), 10, 160)
        yield (
            f"Complex phase retrieval, {name}, d = {LENGTH}, s = 10. Samples for 50%: told "
            f"nothing {own:.0f}, HTP with 100 starts {peer:.0f}"
        )


@study
def image(rng):
    masks, truth = 1j ** rng.integers(4, size=(3, 256, 256)), complex_signal(rng, 256**2, 1000)
    X = LinearOperator(
        (masks.size, truth.size),
        lambda b: scipy.fft.fft2(masks * b.reshape(256, 256), norm="ortho"),
        lambda z: np.vecdot(masks, scipy.fft.ifft2(z.reshape(masks.shape), norm="ortho"), axis=0),
        dtype=complex,
    )
    y = np.abs(X @ truth) ** 2
    y = rng.poisson(100 * y / y.mean()) * y.mean() / 100
    tracemalloc.start()
    seconds, found = timed(partial(ours, X, y))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield (
        "A 256×256 image with 1000 nonzeros, from three masked FFTs with 100 photons a pixel: "
        f"{'' if is_recovered(found, truth) else 'not '}recovered in {seconds:.1f} s, with "
        f"{peak / 1e6:.0f} MB, which is {peak / truth.nbytes:.0f} copies of the image"
    )


def bilinear_fit(A, C, y):
    B = cp.Variable((A.shape[1], C.shape[1]))
    loss = cp.sum_squares(cp.sum(cp.multiply(A @ B, C), axis=1) - y) / (2 * y.size)
    return cs.solve(cp.Problem(cp.Minimize(loss + y.size**-0.5 * cs.mixed_norm(B, 0.35))))


@study
def bilinear(rng):
    seconds = {}
    for side in (100, 500):
        U, V = (
            rng.permutation(np.pad(np.kron(np.eye(2), np.ones((8, 1))), ((0, side - 16), (0, 0))))
            for _ in "UV"
        )
        A, C = rng.standard_normal((2, 10 * side, side))
        y = np.vecdot(A @ U, C @ V) / 8 + 0.05 * rng.standard_normal(10 * side)
        seconds[side], result = timed(partial(bilinear_fit, A, C, y))
    yield (
        f"`mixed_norm` with 5000 bilinear measurements of 500×500: {result.status} in "
        f"{seconds[500]:.2f} s with a gap of {result.gap:.0%}, which is "
        f"{seconds[500] / seconds[100]:.0f}× the time for 1000 of 100×100"
    )
