"""Derives the constants of the statistical defaults: `python benchmarks/tune.py [study ...]`.

A study draws trials from several families, and divides each family's mean risk by that of a plain
rival. Each constant in turn then takes the values of its grid. The score adds the mean and the
worst of those ratios, as a default should gain where it can and never lose much. The script fails
if another value beats the present one by more than the noise of the trials.

The other benchmarks judge the result on other generators, sizes and seeds.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
from densities import by_bic
from methods import paper_regression
from regression_families import random_families
from tomography import draw_counts, random_state

import cvxsimplex as cs
from cvxsimplex.estimators import MixtureDensity, StateTomography
from cvxsimplex.statistics.density import em, held_out, samples
from cvxsimplex.statistics.regression import evidence, trace
from cvxsimplex.statistics.regression.fitting import FitSettings
from cvxsimplex.statistics.regression.problem import Regression
from cvxsimplex.statistics.tomography import rank_search, shared_seed
from cvxsimplex.statistics.tomography.reading import read_counts

CLEARLY_BETTER = 0.02  # in the score

# Trials for each family.
REGRESSION_TRIALS = 100
PAPER_TRIALS = 200
STATE_TRIALS_TIMES_DIM = 160  # larger states take longer, so they get fewer
DENSITY_TRIALS = 3

REGRESSION_FAMILIES = 130
FRESH_SAMPLES = 2000  # on which a density is scored


@dataclass
class Trial:
    """`risk` fits at the constants' present values. `rival` is the plain method's risk."""

    risk: Callable[[], float]
    rival: float


def regression(rng):
    sizes = [(10, 20), (15, 40), (20, 8), (30, 80), (40, 20), (50, 150), (80, 40), (150, 15)]
    families = random_families(REGRESSION_FAMILIES, rng, sizes, [0.01, 0.03, 0.1, 0.3, 1.0])
    trials = [
        [regression_trial(*family.draw(rng)) for _ in range(REGRESSION_TRIALS)]
        for family in families
    ]
    return [*trials, [paper_trial(rng) for _ in range(PAPER_TRIALS)]]


def regression_trial(X, y, excess_risk, rival=None):
    problem = Regression.of(X, y)
    choice = FitSettings().choose(problem)
    sparse = excess_risk(choice.solution)
    plain = excess_risk(problem.erm)

    def risk():
        return sparse if evidence.is_trustworthy(problem, choice, is_estimated=True) else plain

    return Trial(risk, plain if rival is None else rival)


def paper_trial(rng):
    """Experiment S1.2, where the rival is the oracle that knows the support."""
    X, y, truth = paper_regression(rng)
    oracle = np.linalg.norm(cs.simplex_lstsq(X[:, truth > 0], y) - truth[truth > 0])
    return regression_trial(X, y, lambda coef: np.linalg.norm(coef - truth), oracle)


def decaying_state(rng, dim, ratio):
    """Random eigenvectors, and eigenvalues that each are `ratio` times the one before."""
    vectors = np.linalg.eigh(random_state(rng, dim, dim))[1]
    weights = ratio ** np.arange(dim)
    return (vectors * weights / weights.sum()) @ vectors.conj().T


def dephased_w_state(rng, dim, share):
    """The W state, with this share of its coherence lost."""
    vector = (np.bitwise_count(np.arange(dim)) == 1).astype(float)
    pure = np.outer(vector, vector) / vector.sum()
    return (1 - share) * pure + share * np.diag(pure.diagonal()) + 0j


def floored_state(rng, dim, share):
    return (1 - share) * random_state(rng, dim, 2) + share * np.eye(dim) / dim


STATES = [
    *(partial(decaying_state, ratio=ratio) for ratio in (0.0, 0.01, 0.1, 0.5, 0.9)),
    *(partial(dephased_w_state, share=share) for share in (0.0, 0.06)),
    *(partial(floored_state, share=share) for share in (0.0, 0.05, 0.8)),
]


def counts(rng):
    """The rival is the likeliest of all states."""
    kinds = product(STATES, [(4, 300, False), (8, 2000, False), (16, 700, False), (16, 700, True)])
    return [
        [
            counts_trial(rng, make(rng, dim), shots, shares_seed)
            for _ in range(STATE_TRIALS_TIMES_DIM // dim)
        ]
        for make, (dim, shots, shares_seed) in kinds
    ]


def counts_trial(rng, state, shots, shares_seed):
    drawn = draw_counts(rng, state, shots)
    if shares_seed:
        table = read_counts(drawn).drawn_with_one_seed(state, rng).table
        in_order = sorted(drawn, key=basis_key)
        drawn = {basis: dict(enumerate(column)) for basis, column in zip(in_order, table.T)}

    def risk(method="auto"):
        fit = StateTomography(method).fit_counts(drawn, bit_order="big")
        return np.linalg.norm(fit.state_ - state)

    return Trial(risk, risk("mle"))


def basis_key(basis):
    """The order of the columns of `Counts.table`."""
    return [letter in "XY" for letter in basis], [letter in "YZ" for letter in basis]


def expectations(rng):
    """The rival is least squares."""
    kinds = product(STATES, [(8, 0.03), (16, 0.01)])
    return [
        [
            expectations_trial(rng, make(rng, dim), noise)
            for _ in range(STATE_TRIALS_TIMES_DIM // dim)
        ]
        for make, (dim, noise) in kinds
    ]


def expectations_trial(rng, state, noise):
    labels = list(map("".join, product("IXYZ", repeat=len(state).bit_length() - 1)))[1:]
    y = cs.pauli_expectations(state, labels).value + noise * rng.standard_normal(len(labels))

    def risk(method="auto"):
        return np.linalg.norm(StateTomography(method).fit(labels, y).state_ - state)

    return Trial(risk, risk("erm"))


def spiral(rng, n):
    angles = 3 * np.pi * rng.random((n, 1))
    return angles * np.hstack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.4, (n, 2))


SAMPLERS = [
    lambda rng, n: rng.gamma(0.7, size=(n, 1)),
    lambda rng, n: rng.laplace(size=(n, 1)) + 6 * rng.integers(3, size=(n, 1)),
    lambda rng, n: rng.beta(0.8, 3, (n, 2)).cumsum(axis=1),
    lambda rng, n: rng.logistic(size=(n, 3)).cumsum(axis=1),
    lambda rng, n: rng.weibull(1.3, (n, 2)) * [1, 50],
    spiral,
]


def densities(rng):
    """The risk is the perplexity of fresh samples, and the rival a Gaussian mixture by BIC."""
    kinds = product(SAMPLERS, [120, 600])
    return [[density_trial(rng, sampler, n) for _ in range(DENSITY_TRIALS)] for sampler, n in kinds]


def density_trial(rng, sampler, n):
    training, fresh = np.split(sampler(rng, n + FRESH_SAMPLES), [n])
    rival = by_bic(training).score(fresh)
    return Trial(lambda: np.exp(rival - MixtureDensity().fit(training).score(fresh)), 1.0)


# Each constant is patched in its module, so the library must read it there on every call.
GRIDS = {
    regression: [
        (evidence, "_CLEAR_MARGIN", [3, 4, 5, 7]),
        (evidence, "_QUARTILE_MARGIN", [0.5, 2, 6]),
        (evidence, "_CP_DEVIATIONS", [5, 10, 15]),
        (evidence, "_MAX_DEVIATIONS", [2, 3.5, 6]),
        (evidence, "_MAX_SIZE_SHARE", [1 / 5, 1 / 3, 1 / 2]),
        (evidence, "_FEW_ROWS", [0, 4, 12]),
        (evidence, "_MARGIN_WITHOUT_SIGMA", [1, 2, 4]),
    ],
    counts: [
        (rank_search, "_EIGENVALUE_GAP", [1.3, 2, 4]),
        (rank_search, "_CHANCE_DEVIATIONS", [0.5, 1.5, 2.5, 4]),
        (rank_search, "_LOW_PURITY", [1.5, 2.4, 4]),
        (trace, "_EDGE_PENALTY", [2, 6, 12]),
        (shared_seed, "MAX_VON_NEUMANN_RATIO", [0.15, 0.35, 0.7]),
        (shared_seed, "POINTS_PER_KNOT", [6, 12, 48]),
        (shared_seed, "MAX_KNOTS", [16, 32, 64]),
    ],
    expectations: [
        (trace, "_EDGE_PENALTY", [2, 6, 12]),
        (evidence, "_EIGENVALUE_GAP", [1.3, 2, 4]),
        (evidence, "_CP_FACTOR", [1.8, 2.3, 3]),
    ],
    densities: [
        (held_out, "_FLOOR_DEPTH", [3, 8, 20]),
        (held_out, "_STANDARD_ERRORS", [0, 0.5, 1]),
        (samples, "_CORRELATED", [0.3, 0.6, 0.9]),
        (em, "_PATIENCE", [1, 2, 4]),
    ],
}


def mean_and_worst(families):
    ratios = [
        sum(trial.risk() for trial in trials) / sum(trial.rival for trial in trials)
        for trials in families
    ]
    return np.mean(ratios), max(ratios)


def run(study):
    """Print the study's table, and return the names of the constants that should change."""
    families = study(np.random.default_rng(1))
    present = mean_and_worst(families)
    outdone = []
    print(f"{study.__name__}, {len(families)} families: the mean and the worst ratio to the rival")
    for module, name, grid in GRIDS[study]:
        scores = {getattr(module, name): present}
        for value in set(grid) - set(scores):
            with patch.object(module, name, value):
                scores[value] = mean_and_worst(families)
        cells = (
            f"{value:.3g}: {mean:.3f}, {worst:.3f}"
            for value, (mean, worst) in sorted(scores.items())
        )
        print(f"  {name} = {getattr(module, name):.3g} | {' | '.join(cells)}", flush=True)
        if min(map(sum, scores.values())) < sum(present) - CLEARLY_BETTER:
            outdone.append(name)
    return outdone


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    chosen = [study for study in GRIDS if study.__name__ in sys.argv[1:] or len(sys.argv) == 1]
    if outdone := [name for study in chosen for name in run(study)]:
        sys.exit(f"Another value is clearly better for {', '.join(outdone)}.")
