"""Derives `Bars` in cvxsimplex/solvers/evidence.py: `python benchmarks/tune_regression.py`.

Of the bars that keep S1.2 as good as always choosing the sparse fit, it ranks first those under
which the fewest families are 10% worse than least squares, then those with the least mean risk.
`defaults.py` judges the result on other sizes, noise levels and seeds, and on panels.
"""

from itertools import product

import numpy as np
from methods import paper_regression
from regression_families import random_families

from cvxsimplex.solvers.evidence import Bars, Evidence
from cvxsimplex.solvers.fitting import Recipe
from cvxsimplex.solvers.regression import Regression

SIZES = [
    (10, 20),
    (15, 40),
    (20, 8),
    (30, 80),
    (40, 20),
    (50, 150),
    (80, 40),
    (150, 15),
    (120, 200),
]
NOISES = [0.01, 0.03, 0.1, 0.3, 1.0]
FAMILIES, TRIALS = 130, 30
GRID = list(product([3, 4, 5], [2, 4, 6], [2.5, 5, 10, 15]))


def trial(X, y, excess_risk):
    """The excess risk under each set of bars, then of the sparse choice, then of least squares."""
    problem = Regression.of(X, y)
    choice = Recipe().choose(problem)
    sparse, plain = excess_risk(choice.solution), excess_risk(problem.erm)
    if not choice.sigma:
        return [*[sparse] * len(GRID), sparse, plain]
    evidence = Evidence.of(problem, choice, is_estimated=True)
    return [*(sparse if evidence.clears(Bars(*bars)) else plain for bars in GRID), sparse, plain]


def paper_trial(rng):
    X, y, truth = paper_regression(rng)
    return trial(X, y, lambda found: np.sum((found - truth) ** 2))


def main():
    rng = np.random.default_rng(1)
    families = list(random_families(FAMILIES, rng, SIZES, NOISES))
    risks = np.array([np.mean([trial(*f.draw(rng)) for _ in range(TRIALS)], 0) for f in families])
    ratios = risks[:, : len(GRID)] / risks[:, -1:]
    paper = np.mean([paper_trial(rng) for _ in range(300)], axis=0)
    rows = [
        (int(np.sum(own > 1.1)), own.mean(), own.max(), Bars(*bars))
        for bars, own, on_paper in zip(GRID, ratios.T, paper)
        if on_paper <= 1.03 * paper[-2]
    ]
    for count, mean, worst, bars in sorted(rows, key=lambda row: row[:2])[:5]:
        print(f"{bars}: {count} families over 1.1×, mean {mean:.3f}×, worst {worst:.2f}×")


if __name__ == "__main__":
    main()
