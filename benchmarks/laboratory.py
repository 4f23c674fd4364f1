"""Likelihoods of any measurement, processes, and single shots."""

import warnings
from functools import partial, reduce

import baselines
import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from harness import Row, benchmark, load, study, timed
from scipy.special import eval_hermite, factorial
from tomography import TURNS, random_state

import cvxsimplex as cs
from cvxsimplex.estimators import StateTomography

SIX = np.vstack(list(TURNS.values())).conj()
SIC = np.array(
    [[1, 0], *([3**-0.5, (2 / 3) ** 0.5 * np.exp(2j * np.pi * k / 3)] for k in range(3))]
)
GAP = 1e-7


def ibm_singlet(rng):
    stored = load("ibm_singlet4")
    frames = (reduce(np.kron, map(TURNS.get, basis[::-1])) for basis in stored["bases"])
    return np.vstack(list(frames)).conj(), stored["counts"].ravel()


def photons(rng):
    """The kets are turned so that they make a complete measurement, as RρR needs."""
    stored = load("photons2")
    values, vectors = np.linalg.eigh(stored["kets"].T @ stored["kets"].conj())
    return stored["kets"] @ ((vectors / np.sqrt(values)) @ vectors.conj().T).T, stored["counts"]


def homodyne(rng):
    return load("homodyne")["kets"], np.ones(2000)


def sic(rng):
    kets = reduce(np.kron, [SIC] * 4)
    chances = cs.measurement_probabilities(random_state(rng, 16, 2), kets).value
    return kets, rng.multinomial(100_000, chances / chances.sum())


def homodyne_of_a_cat(rng, dim=12, n=20_000):
    numbers, grid = np.arange(dim), np.linspace(-6, 6, 1201)
    waves = eval_hermite(numbers, grid[:, None]) * np.exp(-(grid[:, None] ** 2) / 2)
    waves /= np.sqrt(2.0**numbers * factorial(numbers))
    kets = np.vstack([waves * np.exp(1j * phase * numbers) for phase in np.linspace(0, 3.1, 30)])
    cat = (numbers % 2 == 0) * 1.5**numbers / np.sqrt(factorial(numbers))
    chances = np.abs(kets.conj() @ cat) ** 2
    return kets[rng.choice(len(kets), n, p=chances / chances.sum())], np.ones(n)


def likeliest(kets, frequencies):
    B = cp.Variable((kets.shape[1],) * 2, hermitian=True)
    loss = -frequencies @ cp.log(cs.measurement_probabilities(B, kets))
    return cs.solve(cp.Problem(cp.Minimize(loss), [cs.Spectraplex(B)]))


@benchmark
def likelihoods(rng):
    sources = {
        "IBM, 4 qubits": ibm_singlet,
        "two photons": photons,
        "homodyne, 5 dimensions": homodyne,
    }
    sources |= {"SIC, 4 qubits": sic, "homodyne, 12 dimensions": homodyne_of_a_cat}
    for name, source in sources.items():
        kets, counts = source(rng)
        kets, frequencies = kets[counts > 0], counts[counts > 0] / counts.sum()
        bras = kets.conj()
        ours, result = timed(partial(likeliest, kets, frequencies))
        peer = partial(
            baselines.r_rho_r,
            lambda state, kets=kets, bras=bras: np.vecdot(bras, bras @ state).real,
            lambda weights, kets=kets, bras=bras: (kets.T * weights) @ bras,
            frequencies,
            kets.shape[1],
            gap=GAP * abs(result.value),
        )
        assert result.gap <= GAP
        yield Row(f"Maximum likelihood, {name}", ours, "RρR", timed(peer)[0], 3)


def process_data(rng, n_qubits):
    """A random unitary with 10% depolarisation, and frequencies from 1000 shots."""
    dim = 2**n_qubits
    unitary = np.linalg.qr(rng.standard_normal((dim, 2 * dim)).view(complex))[0].T.ravel()
    choi = 0.9 * np.outer(unitary, unitary.conj()) + 0.1 * np.eye(dim**2) / dim
    inputs = SIX[[0, 1, 2, 4]].conj()
    effects = (inputs,) * n_qubits + (SIX,) * n_qubits
    chances = cs.measurement_probabilities(choi, effects).value.clip(0, 1)
    return effects, rng.binomial(1000, chances) / 1000


def process(measure, y, dim, solve):
    J = cp.Variable((dim**2, dim**2), hermitian=True)
    preserves_trace = cp.partial_trace(J, (dim, dim), axis=1) == np.eye(dim)
    return solve(cp.Problem(cp.Minimize(cp.sum_squares(measure(J) - y)), [J >> 0, preserves_trace]))


@benchmark
def processes(rng):
    def by_cccp(problem):
        return problem.solve(method="cccp")

    def by_scs(problem):
        return problem.solve(solver="SCS")

    effects, y = process_data(rng, 3)
    rows = reduce(sp.kron, (sp.csr_array(kets) for kets in effects)).tocsr()
    matrix = sp.vstack([sp.kron(rows[[i]].conj(), rows[[i]]) for i in range(y.size)], "csr")
    forms = {
        "with the atom": (partial(cs.measurement_probabilities, effects=effects), 20),
        "with a sparse matrix": (lambda J: cp.real(matrix @ cp.vec(J, order="C")), 1),
    }
    theirs, peer = timed(partial(process, forms["with a sparse matrix"][0], y, 8, by_scs))
    for name, (measure, target) in forms.items():
        ours, value = timed(partial(process, measure, y, 8, by_cccp))
        assert abs(value - peer) <= 1e-3 * peer
        yield Row(
            f"Process tomography, 3 qubits, {name}", ours, "SCS, sparse matrix", theirs, target
        )


@study
def four_qubit_process(rng):
    effects, y = process_data(rng, 4)
    measure = partial(cs.measurement_probabilities, effects=effects)
    seconds, result = timed(partial(process, measure, y, 16, cs.solve))
    yield f"Process tomography, 4 qubits: {result.status} in {seconds:.1f} s"


def shots_in_random_bases(rng, ket, n_shots, white):
    n_qubits, counts = ket.size.bit_length() - 1, {}
    for letters in rng.choice(list(TURNS), (n_shots, n_qubits)):
        turned = ket
        for letter in letters:
            turned = (TURNS[letter] @ turned.reshape(2, -1)).T.ravel()
        chances = (1 - white) * np.abs(turned) ** 2 + white / ket.size
        row = counts.setdefault("".join(letters), {})
        outcome = rng.choice(ket.size, p=chances)
        row[outcome] = row.get(outcome, 0) + 1
    return counts


def random_ket(rng, n_qubits):
    ket = rng.standard_normal(2 ** (n_qubits + 1)).view(complex)
    return ket / np.linalg.norm(ket)


@study
def single_shots(rng):
    fit = partial(StateTomography().fit_counts, bit_order="big")
    seconds = [
        timed(partial(fit, shots_in_random_bases(rng, random_ket(rng, n), 5000, 0.05)))[0]
        for n in (8, 10)
    ]
    covered = []
    for trial in range(30):
        ket = random_ket(rng, 6) if trial % 2 else np.eye(64)[[0, -1]].sum(axis=0) / 2**0.5
        white = rng.choice([0, 0.05, 0.2])
        with warnings.catch_warnings(action="ignore"):
            low, high = fit(shots_in_random_bases(rng, ket, 5000, white)).bootstrap(
                ket, resamples=20
            )
        covered.append(low <= 1 - white + white / 64 <= high + 1e-12)
    yield (
        f"5000 single shots in random bases: 8 qubits take {seconds[0]:.2f} s, and 10 take "
        f"{seconds[1]:.1f} s. At 6 qubits, 95% intervals cover the fidelity in "
        f"{np.mean(covered):.0%} of 30 trials"
    )
