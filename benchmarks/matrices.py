"""The spectraplex and tomography."""

import tracemalloc
from functools import partial

import cvxpy as cp
import numpy as np
from harness import Row, benchmark, study, timed

import cvxsimplex as cs
from cvxsimplex.estimators import StateTomography


def measured(rng, n_qubits, rank, n, noise, is_complex=True):
    shape = (2**n_qubits, rank)
    root = rng.standard_normal(shape) + 1j * is_complex * rng.standard_normal(shape)
    state, numbers = (
        root @ root.conj().T / np.linalg.norm(root) ** 2,
        rng.choice(4**n_qubits, n, replace=False),
    )
    labels = ["".join("IXYZ"[k >> 2 * q & 3] for q in range(n_qubits)) for k in numbers]
    return (
        state,
        labels,
        cs.pauli_expectations(state, labels).value + noise * rng.standard_normal(n),
    )


def declared(labels, y, m):
    B = cp.Variable((m, m), hermitian=True)
    loss = cp.sum_squares(cs.pauli_expectations(B, labels) - y) / y.size
    return cs.solve(cp.Problem(cp.Minimize(loss), [cs.Spectraplex(B)])).value


def by_scs(matrix, y, m):
    B = cp.Variable((m, m), hermitian=True)
    fitted = sum(
        matrix[:, k::2] @ cp.vec(part(B), order="C") for k, part in enumerate([cp.real, cp.imag])
    )
    loss = cp.sum_squares(fitted - y) / y.size
    cp.Problem(cp.Minimize(loss), [B >> 0, cp.real(cp.trace(B)) == 1]).solve(solver="SCS")
    B.value = cs.project_spectraplex(B.value)
    return loss.value


@benchmark
def least_squares(rng):
    for n_qubits, n in [(7, 4000), (8, 10000)]:
        state, labels, y = measured(rng, n_qubits, 2, n, 0.05)
        matrix = cs.pauli_expectations(state, labels).operator.explicit()
        ours, value = timed(partial(declared, labels, y, len(state)))
        theirs, peer = timed(partial(by_scs, matrix, y, len(state)))
        assert value <= peer * (1 + 1e-7)
        note = f"SCS stops {peer / value - 1:.1%} above the minimum" * bool(peer > 1.001 * value)
        yield Row(f"Least squares, {n_qubits} qubits", ours, "SCS, sparse matrix", theirs, 20, note)


@benchmark
def counts(rng):
    from qiskit.circuit.random import random_circuit
    from qiskit.quantum_info import DensityMatrix, state_fidelity
    from qiskit_aer import AerSimulator
    from qiskit_experiments.library import StateTomography as Experiment
    from qiskit_experiments.library.tomography import basis, fitters

    seed = int(rng.integers(10**6))
    circuit = random_circuit(5, 6, max_operands=2, seed=seed)
    run = Experiment(circuit).run(AerSimulator(), shots=1000, analysis=None)
    stored, truth = run.block_for_results().data(), DensityMatrix(circuit)
    table = {
        "".join("ZXY"[i] for i in own["metadata"]["m_idx"][::-1]): own["counts"] for own in stored
    }
    ours, fit = timed(lambda: StateTomography().fit_counts(table, bit_order="little"))
    arrays = fitters.tomography_fitter_data(stored)
    settings = {"measurement_basis": basis.PauliMeasurementBasis(), "trace": 1, "solver": "SCS"}
    peers = {
        "linear_inversion": {"measurement_basis": basis.PauliMeasurementBasis()},
        "cvxpy_gaussian_lstsq": settings,
    }
    for name, own in peers.items():
        theirs, (state, _) = timed(partial(getattr(fitters, name), *arrays, **own))
        peer = state_fidelity(cs.project_spectraplex(np.squeeze(state)), truth, validate=False)
        note = f"fidelity {fit.fidelity(truth):.4f} against {peer:.4f}"
        fitter = "default fitter" if name == "linear_inversion" else "least squares"
        work = f"A 5-qubit state from counts, against Qiskit's {fitter}"
        yield Row(work, ours, f"`{name}`", theirs, None, note)


@study
def ten_qubits(rng):
    _, labels, y = measured(rng, 10, 2, 50_000, 0.01)
    seconds, fit = timed(lambda: StateTomography().fit(labels, y))
    tracemalloc.start()
    StateTomography().fit(labels, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield (
        f"`StateTomography` on 50000 expectations of 10 qubits: rank {fit.rank_} in "
        f"{seconds:.1f} s and {peak / 1e9:.2f} GB"
    )


@study
def recovery(rng):
    cases = [(q, r) for q in (4, 5, 6, 7) for r in (1, 2, 3, 4) for _ in range(10)]
    trials = ((r, measured(rng, q, r, min(4**q, 8 * r * 2**q), 0.01)) for q, r in cases)
    right = np.mean([StateTomography().fit(labels, y).rank_ == r for r, (_, labels, y) in trials])
    yield (f"Rank found, 4 to 7 qubits and ranks 1 to 4, σ = 0.01, 160 trials: {right:.0%}")
    B, found = cp.Variable((128, 128), hermitian=True), np.zeros(2)
    for state, labels, y in (measured(rng, 7, 2, int(2.5 * 255), 0.0, False) for _ in range(10)):
        for place, objective in enumerate([cs.neg_l2(B), 0]):
            cs.solve(
                cp.Problem(
                    cp.Minimize(objective),
                    [cs.Spectraplex(B), cs.pauli_expectations(B, labels) == y],
                )
            )
            found[place] += np.linalg.norm(B.value - state) < 1e-4
    yield (
        f"7 qubits of rank 2, from 2.5 exact measurements for each parameter: {found[0]:.0f} "
        f"of 10 recovered; by feasibility alone, {found[1]:.0f}"
    )
