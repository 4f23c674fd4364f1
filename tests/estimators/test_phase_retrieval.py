"""Complex signals, operators, outliers, and fits that cannot be trusted."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import cvxsimplex as cs
from cvxsimplex.estimators import SparsePhaseRetrieval


def sparse_signal(rng, d, s, is_complex=True):
    signal = np.zeros(d, complex)
    signal[rng.choice(d, s, replace=False)] = rng.standard_normal(2 * s).view(complex)
    signal = signal if is_complex else signal.real
    return signal / np.linalg.norm(signal)


def gaussian(seed, n, d, s, is_complex=True):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, 2 * d)).view(complex) / np.sqrt(2)
    X, signal = X if is_complex else np.sqrt(2) * X.real, sparse_signal(rng, d, s, is_complex)
    return X, np.abs(X @ signal) ** 2 + 0.02 * rng.standard_normal(n), signal


def error(found, signal):
    return np.linalg.norm(found * np.sign(np.vdot(found, signal)) - signal)


def diffraction(masks, adjoint_norm="ortho"):
    def forward(image):
        return np.fft.fft2(masks * image.reshape(masks[0].shape), norm="ortho").ravel()

    def adjoint(fields):
        return np.sum(
            masks.conj() * np.fft.ifft2(fields.reshape(masks.shape), norm=adjoint_norm), 0
        )

    return LinearOperator((masks.size, masks[0].size), forward, adjoint, dtype=complex)


@pytest.mark.parametrize("seed", range(4))
def test_complex_gaussian_and_coded_measurements(seed):
    X, y, signal = gaussian(seed, 160, 256, 6)
    assert error(SparsePhaseRetrieval().fit(X, y).coef_, signal) < 0.05
    rng = np.random.default_rng(seed)
    coded = np.vstack([scipy.linalg.dft(256) * 1j ** rng.integers(4, size=256) for _ in range(4)])
    X = rng.permutation(coded)[:200]
    assert error(SparsePhaseRetrieval().fit(X, np.abs(X @ signal) ** 2).coef_, signal) < 1e-8


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("settings", [{}, {"lam": 0.03, "gamma": 0.5}])
def test_every_kind_of_design_gives_the_same(is_complex, settings):
    X, y, signal = gaussian(0, 200, 30, 3, is_complex)
    fit = SparsePhaseRetrieval(**settings).fit(X, y)
    assert np.iscomplexobj(fit.coef_) == is_complex and error(fit.coef_, signal) < 0.02
    assert fit.coef_[np.abs(fit.coef_).argmax()] == np.abs(fit.coef_).max()
    for same in (X.tolist(), sp.csr_array(X), aslinearoperator(X), pd.DataFrame(X).add_prefix("x")):
        other = SparsePhaseRetrieval(**settings).fit(same, y)
        np.testing.assert_allclose(other.coef_, fit.coef_, atol=1e-5)
        np.testing.assert_allclose(other.predict(same), np.abs(X @ fit.coef_) ** 2, atol=1e-4)
    np.testing.assert_allclose(other.predict(same.iloc[:, ::-1]), other.predict(same))
    with pytest.raises(ValueError, match="200 rows"):
        fit.fit(aslinearoperator(X), y[1:])


@pytest.mark.parametrize("sizes", [[1.0], [0.7, 0.7, 0.7, 0.7, 1.7]], ids=["phases", "octanary"])
def test_an_image_needs_no_matrix(sizes):
    rng = np.random.default_rng(0)
    masks = 1j ** rng.integers(4, size=(4, 64, 64)) * rng.choice(sizes, (4, 64, 64))
    X, image = diffraction(masks), sparse_signal(rng, 64 * 64, 100)
    y = np.abs(X @ image) ** 2
    SparsePhaseRetrieval().fit(*gaussian(0, 60, 10, 2)[:2])  # imports and compilation take memory
    tracemalloc.start()
    found = SparsePhaseRetrieval().fit(X, y).coef_
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error(found, image) < 1e-6 and peak < 20 * masks.nbytes
    with pytest.raises(ValueError, match="not the adjoint"):
        SparsePhaseRetrieval().fit(diffraction(masks, "backward"), y)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_hot_and_dead_pixels_are_left_out(seed, is_complex):
    X, y, signal = gaussian(seed, 300, 300, 8, is_complex)
    dead = y[3:].argmax() + 3
    y[:3] += [1e4, 50, 6]
    y[dead] = 0
    fit = SparsePhaseRetrieval().fit(X, y)
    assert error(fit.coef_, signal) < 0.05 and fit.outliers_.tolist() == [0, 1, 2, dead]


@pytest.mark.parametrize("s", [3, 6, 12])
@pytest.mark.parametrize("seed", range(6))
def test_no_fit_to_two_hadamard_masks_is_wrong_in_silence(seed, s):
    rng = np.random.default_rng(seed)
    X = np.vstack([scipy.linalg.hadamard(128) * rng.choice([-1, 1], 128) for _ in range(2)])
    signal = sparse_signal(rng, 128, s, is_complex=False)
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = SparsePhaseRetrieval().fit(X, (X @ signal) ** 2).coef_
    assert error(found, signal) < 1e-6 or caught[0].category is cs.ModelWarning


@pytest.mark.filterwarnings("ignore::cvxsimplex.ModelWarning")
def test_time_limit_and_progress(capsys):
    X, y, _ = gaussian(0, 100, 100, 4)
    with pytest.warns(cs.LimitWarning, match="time_limit"):
        fit = SparsePhaseRetrieval(time_limit=0, verbose=True).fit(X, y)
    assert np.isfinite(fit.coef_).all() and "attempts" in capsys.readouterr().err


@pytest.mark.parametrize("seed", range(3))
def test_rows_of_unequal_gain(seed):
    X, _, signal = gaussian(seed, 300, 100, 5, is_complex=False)
    X *= np.random.default_rng(seed).lognormal(0, 2, (300, 1))
    fit = SparsePhaseRetrieval().fit(X, (X @ signal) ** 2)
    assert error(fit.coef_, signal) < 1e-8 and fit.outliers_.size == 0


@pytest.mark.parametrize("seed", range(3))
def test_photon_counts_under_a_sparse_design(seed):
    rng, signal = np.random.default_rng(seed), np.pad([10.0, -10, 20, 15, -8], (0, 95))
    X = rng.standard_normal((1500, 100)) * (rng.random((1500, 100)) < 0.07)
    fit = SparsePhaseRetrieval().fit(sp.csr_array(X), rng.poisson((X @ signal) ** 2))
    assert fit.support_.tolist() == [0, 1, 2, 3, 4] and fit.outliers_.size == 0


@pytest.mark.parametrize("seed", range(4))
def test_no_very_sparse_signal_behind_masks_is_wrong_in_silence(seed):
    rng = np.random.default_rng(seed)
    X, signal = diffraction(np.exp(7j * rng.random((3, 16, 16)))), sparse_signal(rng, 256, 3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = SparsePhaseRetrieval().fit(X, np.abs(X @ signal) ** 2).coef_
    assert error(found, signal) < 1e-6 or caught[0].category is cs.ModelWarning
