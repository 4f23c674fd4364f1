import json
import pickle
from functools import reduce
from itertools import product

import numpy as np
import pandas as pd
import pytest
from references import (
    PAULIS,
    as_dictionary,
    assert_on_spectraplex,
    counts_of,
    measured_state,
    pauli_matrix,
)
from scipy.stats import kstest

import cvxsimplex as cs
from cvxsimplex.estimators import StateTomography


def from_counts(counts, method="auto", **orders):
    return StateTomography(method).fit_counts(counts, **{"bit_order": "big", **orders})


def noisy_ghz(n_qubits, fidelity):
    dim = 2**n_qubits
    ghz, white = (np.eye(dim)[0] + np.eye(dim)[-1]) / np.sqrt(2), (1 - fidelity) * dim / (dim - 1)
    return ghz, (1 - white) * np.outer(ghz, ghz) + white * np.eye(dim) / dim


@pytest.mark.parametrize("n_qubits, rank", [(4, 1), (4, 4), (5, 2), (5, 3), (6, 1), (6, 4), (7, 2)])
def test_default_finds_the_rank(n_qubits, rank):
    n = min(4**n_qubits, 8 * rank * 2**n_qubits)
    for seed in range(3 if n_qubits < 6 else 1):
        state, labels, y = measured_state(seed, n_qubits, rank, n, 0.01)
        fit = StateTomography().fit(labels, y)
        assert fit.rank_ == rank and fit.sigma_ == pytest.approx(0.01, rel=0.3)
        assert fit.fidelity(state) > 0.97


@pytest.mark.parametrize("noise", [0.0, 0.002, 0.02])
def test_mixed_state_is_not_forced_to_low_rank(noise):
    state, labels, y = measured_state(0, 4, 64, 256, noise)
    ours, plain = (StateTomography(method).fit(labels, y) for method in ("auto", "erm"))
    assert ours.rank_ >= 14
    assert np.linalg.norm(ours.state_ - state) <= 1.1 * np.linalg.norm(plain.state_ - state) + 1e-4


@pytest.mark.parametrize(
    "method", ["threshold", "weighted_l1", "neg_l2", "dantzig", "iht", "normalized_l1"]
)
def test_each_method(method):
    state, labels, y = measured_state(1, 3, 2, 60, 0.02)
    fit = StateTomography(method).fit(labels, y)
    assert_on_spectraplex(fit.state_)
    assert (fit.rank_ == 2 or method == "normalized_l1") and fit.fidelity(state) > 0.95


def test_noiseless_data_and_rank_limits():
    state, labels, y = measured_state(2, 4, 1, 70, 0.0)
    fit = StateTomography().fit(labels, pd.Series(y, labels)[::-1])
    assert fit.rank_ == 1 and fit.purity_ == pytest.approx(1)
    np.testing.assert_allclose(fit.state_, state, atol=1e-5)
    np.testing.assert_allclose(fit.predict(labels), y, atol=1e-5)
    state, labels, y = measured_state(2, 3, 1, 60, 0.05)
    assert StateTomography(max_rank=2).fit(labels, y).rank_ == 2


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_counts_as_users_have_them(method):
    state = measured_state(3, 3, 1, 1, 0)[0]
    counts = dict(list(counts_of(state, None).items())[:20])
    counts["XXX"] = dict.fromkeys(counts["XXX"], 0) | {"001": 1}
    messy = {
        " ".join(basis.lower()): {f"{bits[0]} {bits[1:]}": float(n) for bits, n in own.items() if n}
        for basis, own in reversed(counts.items())
    }
    clean = StateTomography(method).fit_counts(counts, bit_order="big")
    np.testing.assert_allclose(
        StateTomography(method).fit_counts(messy, bit_order="BIG").state_, clean.state_, atol=1e-12
    )
    assert clean.fidelity(state) > 0.97
    mirrored = {
        basis[::-1]: {bits[::-1]: n for bits, n in own.items()} for basis, own in counts.items()
    }
    little = StateTomography(method).fit_counts(mirrored, bit_order="little").state_
    np.testing.assert_allclose(
        little.reshape((2,) * 6).transpose(2, 1, 0, 5, 4, 3).reshape(8, 8), clean.state_, atol=1e-4
    )


def test_fidelity_closed_forms():
    fit = StateTomography().fit(["X", "Y", "Z"], [0, 0, 0.6])
    assert fit.fidelity([2, 0]) == pytest.approx(0.8, abs=1e-5)
    assert fit.fidelity(np.eye(2) / 2) == pytest.approx(0.9, abs=1e-5)
    assert fit.purity_ == pytest.approx(0.68, abs=1e-5)


def test_bootstrap_covers_the_truth():
    target = np.array([1, 0, 0, 1j]) / np.sqrt(2)
    state = 0.8 * np.outer(target, target.conj()) + 0.05 * np.eye(4)
    fits = [
        StateTomography().fit_counts(counts_of(state, 500, seed), bit_order="big")
        for seed in range(12)
    ]
    intervals = np.array([fit.bootstrap(target, resamples=60) for fit in fits])
    assert np.sum((intervals[:, 0] < 0.85) & (intervals[:, 1] > 0.85)) >= 9
    assert np.ptp(intervals, axis=1).max() < 0.12
    fit = pickle.loads(pickle.dumps(fits[0]))
    assert fit.bootstrap("purity", resamples=8, n_jobs=2) == fit.bootstrap("purity", resamples=8)


def test_trapped_ions(data):
    ions = dict(data("ion_trap3"))
    for table, published in zip(
        ions["counts"].reshape(20, 27, 8), ions["rho_mle"].reshape(20, 8, 8)
    ):
        counts = dict(zip(ions["bases"], map(as_dictionary, table)))
        assert (
            np.linalg.norm(
                StateTomography("mle").fit_counts(counts, bit_order="big").state_ - published
            )
            < 2e-3
        )


def test_ionq(data):
    counts = json.loads(data("ionq_singlet4_counts.json").read_text())
    with pytest.warns(cs.ModelWarning, match="does not explain"):
        fit = StateTomography("erm").fit_counts(counts, bit_order="big")
    assert fit.fidelity(data("ionq_singlet4")["target"]) == pytest.approx(0.8498, abs=1e-4)


def test_qiskit_experiments():
    library = pytest.importorskip("qiskit_experiments.library")
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import DensityMatrix
    from qiskit_aer import AerSimulator

    circuit = QuantumCircuit(3)
    circuit.ry(0.7, 0)
    circuit.cx(0, 1)
    circuit.rx(1.1, 2)
    circuit.s(1)
    stored = library.StateTomography(circuit).run(
        AerSimulator(), shots=2000, seed_simulator=1, analysis=None
    )
    counts = {
        "".join("ZXY"[i] for i in reversed(datum["metadata"]["m_idx"])): datum["counts"]
        for datum in stored.block_for_results().data()
    }
    assert (
        StateTomography().fit_counts(counts, bit_order="little").fidelity(DensityMatrix(circuit))
        > 0.995
    )


@pytest.mark.parametrize(
    "counts, cause",
    [
        ({"XI": {"00": 1}}, "letters XYZ"),
        ({"XZ": {"00": -1}}, "count in basis 'XZ'"),
        ({"XZ": {"0": 1}}, "2 bits"),
        ({"XZ": {"00": 0}}, "zero"),
        ({"X" * 40: {"0" * 40: 1}}, "memory"),
        ([1, 2], "look like"),
    ],
)
def test_bad_counts(counts, cause):
    with pytest.raises(ValueError, match=cause):
        StateTomography().fit_counts(counts, bit_order="big")


def test_bad_expectations():
    for method, y, cause in [
        ("auto", [1j], "Hermitian"),
        ("auto", [1, 2], "1 labels but 2"),
        ("mle", [1], "fit_counts"),
    ]:
        with pytest.raises(ValueError, match=cause):
            StateTomography(method).fit(["Z"], y)


def test_counts_that_scatter_more_than_their_shots_explain():
    state = measured_state(3, 4, 1, 1, 0)[0]
    counts = counts_of(state, 250)
    repeated = {basis: {bits: 8 * n for bits, n in own.items()} for basis, own in counts.items()}
    with pytest.warns(cs.ModelWarning, match="does not explain"):
        fit, likeliest = (from_counts(repeated, method) for method in ("auto", "mle"))
    assert fit.p_value_ < 1e-10
    np.testing.assert_allclose(fit.state_, likeliest.state_, atol=1e-6)


def test_a_very_mixed_state_is_shrunk():
    counts = counts_of(np.eye(16) / 16, 100)
    ours, plain = (from_counts(counts, own).state_ - np.eye(16) / 16 for own in ("auto", "mle"))
    assert np.linalg.norm(ours) < np.linalg.norm(plain) / 2


@pytest.mark.parametrize("seed", range(3))
def test_one_basis_with_far_more_shots(seed):
    state = measured_state(seed, 3, 1, 1, 0.0)[0]
    counts = counts_of(state, 100, seed) | {"ZZZ": counts_of(state, 10**6, seed)["ZZZ"]}
    assert StateTomography().fit_counts(counts, bit_order="big").fidelity(state) > 0.99


@pytest.mark.parametrize("method", ["auto", "mle"])
def test_a_pure_state_from_one_basis(method):
    counts = {"ZZ": {"00": 500, "11": 500}}
    fit = StateTomography(method, max_rank=1).fit_counts(counts, bit_order="big")
    np.testing.assert_allclose(fit.state_.diagonal(), [0.5, 0, 0, 0.5], atol=1e-3)
    with pytest.warns(UserWarning, match="do not determine"):
        fit.bootstrap("purity", resamples=2)


def test_expectations_in_the_wrong_units():
    with pytest.raises(ValueError, match="between"):
        StateTomography().fit(list("XYZ"), [5, 0, 8])
    with pytest.warns(UserWarning, match="identity"):
        StateTomography().fit(list("IXYZ"), [0.5, 0, 0, 0.5])


@pytest.mark.parametrize("n_qubits, fidelity", [(2, 0.97), (3, 0.99), (4, 0.9)])
def test_a_little_noise_is_not_rounded_away(n_qubits, fidelity):
    ghz, state = noisy_ghz(n_qubits, fidelity)
    fits = [from_counts(counts_of(state, 1000, seed)) for seed in range(6)]
    assert np.mean([1 - fit.fidelity(ghz) for fit in fits]) == pytest.approx(1 - fidelity, rel=0.15)


@pytest.mark.parametrize("sigma", [None, 0.005])
def test_nor_is_it_from_expectations(sigma):
    (ghz, state), labels = noisy_ghz(2, 0.97), list(map("".join, product("IXYZ", repeat=2)))[1:]
    exact = np.array([np.trace(pauli_matrix(label) @ state).real for label in labels])
    noises = 0.005 * np.random.default_rng(0).standard_normal((8, 15))
    fits = [StateTomography(sigma=sigma).fit(labels, exact + noise) for noise in noises]
    assert np.mean([fit.fidelity(ghz) for fit in fits]) == pytest.approx(0.97, abs=0.004)
    assert all((fit.p_value_ is None) == (sigma is None) for fit in fits)


def test_expectations_that_no_state_has():
    with pytest.warns(cs.ModelWarning, match="does not explain"):
        assert StateTomography(sigma=0.01).fit(list("XYZ"), [0.9, 0.9, 0.9]).p_value_ < 1e-10


@pytest.mark.parametrize("rank, shots", [(1, 30), (1, 2000), (2, 2000)])
def test_p_values_are_uniform_for_a_true_model(rank, shots):
    state = measured_state(0, 3, rank, 1, 0)[0]
    p_values = [from_counts(counts_of(state, shots, seed)).p_value_ for seed in range(30)]
    assert kstest(p_values, "uniform").pvalue > 0.01


def test_the_order_of_the_bases():
    counts = counts_of(measured_state(0, 3, 1, 1, 0)[0], 300)
    mirrored = {basis[::-1]: own for basis, own in counts.items()}
    for orders in [("big", "little"), ("little", "big")]:
        fit = from_counts(mirrored, bit_order=orders[0], basis_order=orders[1])
        np.testing.assert_array_equal(fit.state_, from_counts(counts).state_)
    for table, orders, advice in [
        (mirrored, {}, "little"),
        (counts, {"basis_order": "little"}, "big"),
    ]:
        with pytest.raises(ValueError, match=f"basis_order='{advice}'"):
            from_counts(table, **orders)


def test_ibm(data):
    stored = data("ibm_singlet4")
    counts = dict(zip(stored["bases"], map(as_dictionary, stored["counts"])))
    with pytest.raises(ValueError, match="basis_order='big'"):
        from_counts(counts, bit_order="little")
    fit = from_counts(counts, bit_order="little", basis_order="big")
    target = stored["target"].reshape((2,) * 4).T.ravel()  # with qubit 0 last, as in the outcomes
    assert fit.fidelity(target) == pytest.approx(0.7535, abs=1e-3)


@pytest.mark.parametrize("spell", [int, np.int64, hex])
def test_outcomes_as_numbers(spell):
    counts = counts_of(measured_state(0, 2, 1, 1, 0)[0], 200)
    numbered = {b: {spell(int(k, 2)): n for k, n in own.items()} for b, own in counts.items()}
    np.testing.assert_array_equal(from_counts(numbered).state_, from_counts(counts).state_)
    with pytest.raises(ValueError, match="spell in binary"):
        from_counts({"ZZ": {spell(4): 1}})


@pytest.mark.parametrize("shots", [1, 3])
def test_a_few_shots_raise_no_false_alarm(shots):
    p_values = [from_counts(counts_of(np.eye(8) / 8, shots, seed)).p_value_ for seed in range(12)]
    assert np.median(p_values) > 0.1


def test_what_was_not_measured_is_not_invented():
    np.testing.assert_allclose(
        from_counts({"Z": {0: 500, 1: 500}}).state_, np.eye(2) / 2, atol=1e-6
    )


def counts_with_one_seed(state, shots, seed):
    """Every basis sorts the same uniform numbers into its outcomes, as Qiskit Aer does."""
    uniforms, counts = np.random.default_rng(seed).random(shots), {}
    for basis in product("XYZ", repeat=len(state).bit_length() - 1):
        frame = reduce(np.kron, (np.linalg.eigh(PAULIS[letter])[1][:, ::-1] for letter in basis))
        ends = np.cumsum(np.diag(frame.conj().T @ state @ frame).real.clip(0))
        outcomes = np.searchsorted(ends / ends[-1], uniforms)
        counts["".join(basis)] = as_dictionary(np.bincount(outcomes, minlength=len(state)))
    return counts


def test_one_seed_for_all_bases_does_not_pass_for_a_mixed_state():
    infidelities = []
    for seed in range(6):
        state = measured_state(seed, 4, 1, 1, 0.0)[0]
        fit = from_counts(counts_with_one_seed(state, 1000, seed))
        infidelities.append(1 - fit.fidelity(state))
    assert np.mean(infidelities) < 0.002  # the likeliest state has about 0.01


def test_one_seed_for_all_bases_does_not_hide_noise():
    ghz, state = noisy_ghz(3, 0.95)
    fits = [from_counts(counts_with_one_seed(state, 2000, seed)) for seed in range(12)]
    assert np.mean([1 - fit.fidelity(ghz) for fit in fits]) == pytest.approx(0.05, rel=0.2)


def test_pure_states_with_many_rare_outcomes_keep_their_rank():
    angles = [(0.1, 0), (0.15, 1), (0.1, 1), (0.05, 2)]
    ket = reduce(np.kron, ([np.cos(a), np.exp(1j * phase) * np.sin(a)] for a, phase in angles))
    fits = (from_counts(counts_of(np.outer(ket, ket.conj()), 1000, seed)) for seed in range(15))
    assert [fit.rank_ for fit in fits] == [1] * 15
