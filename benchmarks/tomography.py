"""How right `StateTomography()` is from counts: its bias, its error and its intervals."""

import warnings
from functools import reduce
from itertools import product

import numpy as np
from harness import study

import cvxsimplex as cs
from cvxsimplex.estimators import StateTomography

TURNS = {  # in the order of Qiskit's basis numbers
    "Z": np.eye(2),
    "X": np.array([[1, 1], [1, -1]]) / 2**0.5,
    "Y": np.array([[1, -1j], [1, 1j]]) / 2**0.5,
}
RESAMPLES = 40  # fewer than the default, which narrows an interval a little but saves time


def draw_counts(rng, state, shots):
    counts = {}
    for basis in product(TURNS, repeat=len(state).bit_length() - 1):
        turn = reduce(np.kron, map(TURNS.get, basis))
        chances = np.einsum("ij,ij->i", turn @ state, turn.conj()).real.clip(0)
        counts["".join(basis)] = dict(enumerate(rng.multinomial(shots, chances / chances.sum())))
    return counts


def fitted(counts):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cs.ModelWarning)
        return StateTomography().fit_counts(counts, bit_order="little")


def random_state(rng, dim, rank):
    root = rng.standard_normal((dim, 2 * rank)).view(complex)
    return root @ root.conj().T / np.vdot(root, root).real


@study
def depolarised(rng):
    ratios = []
    for n_qubits, fidelity, shots in product((2, 3, 4, 5), (0.9, 0.96, 0.99), (600, 3000)):
        dim = 2**n_qubits
        ghz, white = (np.eye(dim)[0] + np.eye(dim)[-1]) / 2**0.5, (1 - fidelity) * dim / (dim - 1)
        state = (1 - white) * np.outer(ghz, ghz) + white * np.eye(dim) / dim
        fits = (fitted(draw_counts(rng, state, shots)) for _ in range(480 // dim**2 + 3))
        ratios.append(np.mean([1 - fit.fidelity(ghz) for fit in fits]) / (1 - fidelity))
    yield (
        "Depolarised GHZ states, 2 to 5 qubits, fidelity 0.9 to 0.99, 600 and 3000 shots: the mean "
        f"infidelity is {min(ratios):.2f}× to {max(ratios):.2f}× the true one"
    )


def by_qiskit(counts):
    """The state from each of Qiskit's fitters, made valid as its analysis does."""
    from qiskit_experiments.library.tomography import basis, fitters

    n_qubits = len(next(iter(counts)))
    stored = [
        {
            "counts": {f"{key:0{n_qubits}b}": int(count) for key, count in own.items() if count},
            "metadata": {
                "m_idx": [list(TURNS).index(letter) for letter in label[::-1]],
                "clbits": list(range(n_qubits)),
                "cond_clbits": None,
            },
        }
        for label, own in counts.items()
    ]
    arrays, measured = fitters.tomography_fitter_data(stored), basis.PauliMeasurementBasis()
    states = [fitters.linear_inversion(*arrays, measurement_basis=measured)[0]]
    for fitter in (fitters.cvxpy_linear_lstsq, fitters.cvxpy_gaussian_lstsq):
        states.append(fitter(*arrays, measurement_basis=measured, trace=1, solver="SCS")[0])
    return [cs.project_spectraplex(np.squeeze(state)) for state in states]


def from_aer(rng, n_qubits, shares_seed):
    """Counts from a random circuit with noisy two-qubit gates; its state, and its ideal one."""
    from qiskit import QuantumCircuit
    from qiskit.quantum_info import DensityMatrix, Statevector
    from qiskit_aer import AerSimulator, noise
    from qiskit_experiments.library import StateTomography as Experiment

    ideal, noisy = QuantumCircuit(n_qubits), QuantumCircuit(n_qubits)
    for qubit in [*range(n_qubits - 1)] * 2:
        angles = rng.uniform(0, 2 * np.pi, (2, 3))
        for circuit in (ideal, noisy):
            circuit.u(*angles[0], qubit), circuit.u(*angles[1], qubit + 1)
            circuit.cx(qubit, qubit + 1)
        noisy.append(noise.depolarizing_error(0.02, 2).to_quantumchannel(), [qubit, qubit + 1])
        noisy.append(noise.amplitude_damping_error(0.01).to_quantumchannel(), [qubit])
    truth, counts, seed = DensityMatrix(noisy), {}, int(rng.integers(10**6))
    prepared = QuantumCircuit(n_qubits)
    prepared.set_density_matrix(truth)
    simulator = AerSimulator(method="density_matrix")
    for own in Experiment(QuantumCircuit(n_qubits)).circuits():
        circuit = own.decompose().compose(prepared, front=True)
        seed += not shares_seed
        seen = simulator.run(circuit, shots=1000, seed_simulator=seed * 7919).result().get_counts()
        label = "".join(list(TURNS)[number] for number in own.metadata["m_idx"][::-1])
        counts[label] = {int(bits, 2): count for bits, count in seen.items()}
    return counts, truth.data, Statevector(ideal).data


def from_random_state(rng, n_qubits, rank):
    state = random_state(rng, 2**n_qubits, rank or 2**n_qubits)
    return draw_counts(rng, state, 1000), state, np.linalg.eigh(state)[1][:, -1]


SOURCES = {
    "random pure states": lambda rng, n: from_random_state(rng, n, 1),
    "random states of rank two": lambda rng, n: from_random_state(rng, n, 2),
    "random states of full rank": lambda rng, n: from_random_state(rng, n, None),
    "noisy circuits in Aer, independent shots": lambda rng, n: from_aer(rng, n, False),
    "noisy circuits in Aer, one seed for all bases": lambda rng, n: from_aer(rng, n, True),
}


@study
def against_qiskit(rng):
    for name, source in SOURCES.items():
        errors, covered = [], []
        for n_qubits in [2] * 25 + [3] * 15:
            counts, truth, target = source(rng, n_qubits)
            fit = fitted(counts)
            errors.append([np.linalg.norm(own - truth) for own in (fit.state_, *by_qiskit(counts))])
            low, high = fit.bootstrap(target, resamples=200 if "one seed" in name else RESAMPLES)
            covered.append(low - 1e-12 <= np.vdot(target, truth @ target).real <= high + 1e-12)
        ours, *theirs = np.mean(errors, axis=0)
        yield (
            f"`StateTomography` on {name}, 40 trials of 2 and 3 qubits: {ours / min(theirs):.2f}× "
            f"the Frobenius error of Qiskit's best fitter; 95% intervals cover in "
            f"{np.mean(covered):.0%}"
        )


@study
def against_qiskit_on_more_qubits(rng):
    ratios = {}
    for name, source in SOURCES.items():
        errors = []
        for n_qubits in [4] * 6 + [5] * 2:
            counts, truth, _ = source(rng, n_qubits)
            states = fitted(counts).state_, *by_qiskit(counts)
            errors.append([np.linalg.norm(state - truth) for state in states])
        ours, *theirs = np.mean(errors, axis=0)
        ratios[name] = ours / min(theirs)
    listed = "; ".join(f"{name}, {ratio:.2f}×" for name, ratio in ratios.items())
    yield f"The same error on 8 trials of 4 and 5 qubits: {listed}"
