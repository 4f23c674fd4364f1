"""Any measurement, readout errors, and a few shots in random bases."""

import warnings
from functools import reduce

import numpy as np
import pytest
from references import assert_on_spectraplex, counts_of, measured_state

import cvxsimplex as cs
from cvxsimplex.estimators import StateTomography

BELL = np.array([1, 0, 0, 1]) / np.sqrt(2)
FLIPS = np.array([[[0.98, 0.02], [0.08, 0.92]], [[0.95, 0.05], [0.15, 0.85]]])
TURNS = {"X": [[1, 1], [1, -1]], "Y": [[1, -1j], [1, 1j]], "Z": np.sqrt(2) * np.eye(2)}


def random_kets(rng, n, dim):
    return rng.standard_normal((n, 2 * dim)).view(complex)


def chances(kets, state):
    return np.einsum("ij,jk,ik->i", kets.conj(), state, kets).real


@pytest.mark.filterwarnings("ignore::cvxsimplex.ModelWarning")
def test_the_ibm_singlet_with_and_without_its_calibration(data):
    stored = data("ibm_singlet4")
    counts = {basis: dict(enumerate(row)) for basis, row in zip(stored["bases"], stored["counts"])}
    for readout, published in [(None, 0.7535), (stored["calibration"], 0.8719)]:
        fit = StateTomography("mle")
        fit.fit_counts(counts, bit_order="little", basis_order="big", readout=readout)
        assert fit.fidelity(stored["target"]) == pytest.approx(published, abs=1e-4)


def test_two_photons(data):
    stored = data("photons2")
    with pytest.warns(cs.ModelWarning, match="does not explain"):
        fit = StateTomography("mle").fit_measurements(stored["kets"], stored["counts"])
    assert np.linalg.eigvalsh(fit.state_) == pytest.approx([0, 0, 0.0353, 0.9647], abs=1e-4)
    assert fit.fidelity(BELL) == pytest.approx(0.9597, abs=1e-4)


def test_homodyne_samples(data):
    stored = data("homodyne")
    fit = StateTomography("mle").fit_measurements(stored["kets"], None)
    np.testing.assert_allclose(fit.state_, stored["rho_mle"], atol=1e-5)
    assert fit.p_value_ is None


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_a_qutrit_in_every_form(method):
    rng = np.random.default_rng(0)
    (truth,), kets = random_kets(rng, 1, 3), random_kets(rng, 30, 3)
    state, times = np.outer(truth, truth.conj()) / np.vdot(truth, truth), rng.uniform(1, 3, 30)
    counts = rng.poisson(1000 * times * chances(kets, state))
    fit = StateTomography(method).fit_measurements(kets, counts, times)
    assert_on_spectraplex(fit.state_)
    assert fit.fidelity(truth) > 0.995 and fit.p_value_ > 0.001
    matrices = times[:, None, None] * kets[:, :, None] * kets[:, None, :].conj()
    for same in [(matrices, counts.tolist()), (1e-4 * kets, counts, 1e9 * times)]:
        other = StateTomography(method).fit_measurements(*same)
        np.testing.assert_allclose(other.state_, fit.state_, atol=1e-4)
    low, high = fit.bootstrap(truth, resamples=20)
    assert 0.98 < low <= high and high > 0.999


def test_a_tuple_stands_for_its_tensor_products():
    rng = np.random.default_rng(1)
    first, second, root = random_kets(rng, 6, 2), random_kets(rng, 12, 3), random_kets(rng, 6, 2)
    products = np.kron(first, second)
    counts = rng.poisson(50 * chances(products, root @ root.conj().T))
    formed = StateTomography("mle").fit_measurements(products, counts)
    for shaped in (counts, counts.reshape(6, 12)):
        fit = StateTomography("mle").fit_measurements((first, second), shaped)
        np.testing.assert_allclose(fit.state_, formed.state_, atol=1e-4)


@pytest.mark.parametrize(
    "effects, counts, cause",
    [
        (np.eye(2), [1, 2, 3], "counts"),
        (np.eye(2), [1, -2], "negative"),
        ([[[1, 0], [0, -1]], np.eye(2)], [1, 2], "negative eigenvalue"),
        ([[[1, 1], [0, 1]], np.eye(2)], [1, 2], "Hermitian"),
    ],
)
def test_bad_measurements_are_named(effects, counts, cause):
    with pytest.raises(ValueError, match=cause):
        StateTomography().fit_measurements(effects, counts)


def misread(state, shots, seed):
    rng, counts = np.random.default_rng(seed), {}
    for basis, exact in counts_of(state, 10**12).items():
        ideal = np.array([exact.get(f"{k:02b}", 0) for k in range(4)], float)
        counts[basis] = dict(
            enumerate(rng.multinomial(shots, ideal / ideal.sum() @ np.kron(*FLIPS)))
        )
    return counts


@pytest.mark.parametrize("method", ["auto", "mle", "threshold"])
def test_readout_errors_are_undone(method):
    state = measured_state(0, 2, 1, 1, 0)[0]
    counts = misread(state, 50_000, 0)
    with warnings.catch_warnings(action="ignore"):
        assert StateTomography(method).fit_counts(counts, bit_order="big").fidelity(state) < 0.9
    fits = [
        StateTomography(method).fit_counts(counts, bit_order="big", readout=readout)
        for readout in (FLIPS, np.kron(*FLIPS).tolist())
    ]
    assert fits[0].fidelity(state) > 0.995
    np.testing.assert_allclose(fits[0].state_, fits[1].state_, atol=1e-4)


def test_a_short_calibration_widens_the_interval():
    counts = misread(0.8 * np.outer(BELL, BELL) + 0.05 * np.eye(4), 20_000, 1)
    widths = []
    for readout in (FLIPS, np.round(200 * FLIPS).astype(int)):
        fit = StateTomography().fit_counts(counts, bit_order="big", readout=readout)
        low, high = fit.bootstrap(BELL, resamples=40)
        assert low < 0.85 < high
        widths.append(high - low)
    assert widths[1] > 2 * widths[0]


def single_shots(seed, ket, noise, n_shots):
    rng, counts, n_qubits = np.random.default_rng(seed), {}, ket.size.bit_length() - 1
    for letters in rng.choice(list(TURNS), (n_shots, n_qubits)):
        ideal = np.abs(reduce(np.kron, map(TURNS.get, letters)) @ ket) ** 2
        outcome = rng.choice(ket.size, p=(1 - noise) * ideal / ideal.sum() + noise / ket.size)
        row = counts.setdefault("".join(letters), {})
        row[outcome] = row.get(outcome, 0) + 1
    return counts


@pytest.mark.parametrize("seed", range(3))
def test_the_interval_from_single_shots_covers(seed):
    ghz = (np.eye(64)[0] + np.eye(64)[-1]) / np.sqrt(2)
    fit = StateTomography().fit_counts(single_shots(seed, ghz, 0.1, 3000), bit_order="big")
    low, high = fit.bootstrap(ghz, resamples=20)
    assert low < 0.9 + 0.1 / 64 < high < low + 0.4


@pytest.mark.parametrize("method", ["auto", "mle", "threshold", "neg_l2", "dantzig", "iht"])
def test_a_time_limit_leaves_a_valid_state(method):
    counts = counts_of(measured_state(0, 3, 2, 1, 0)[0], 200)
    with pytest.warns(cs.LimitWarning, match="time_limit"):
        fit = StateTomography(method, time_limit=0).fit_counts(counts, bit_order="big")
    assert_on_spectraplex(fit.state_)


@pytest.mark.parametrize("method", ["auto", "mle", "neg_l2"])
def test_progress_is_shown_on_request(method, capsys):
    counts = counts_of(measured_state(0, 2, 2, 1, 0)[0], 200)
    for verbose in (False, True):
        StateTomography(method, verbose=verbose).fit_counts(counts, bit_order="big")
        assert any(capsys.readouterr()) == verbose
