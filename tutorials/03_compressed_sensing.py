r"""
Compressed sensing
==================

With exact measurements :math:`y = X\beta^*`, every point of the Dantzig set
:math:`D(0) = \{\beta \in \Delta : X\beta = y\}` fits perfectly. Maximising :math:`\|\beta\|_2^2`
over it finds the sparse one from fewer measurements than picking any point does. This is
experiment S1.1 of the simplex paper; ``--full`` runs it at p = 500 and s = 50.
"""

import sys

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs
from cvxsimplex.estimators import SimplexRegression

p, s, trials = (500, 50, 50) if "--full" in sys.argv else (160, 16, 8)
counts = (np.linspace(0.8, 1.4, 5) * s * np.log(p / s)).astype(int)
rng = np.random.default_rng(0)


def estimates(X, y):
    beta = cp.Variable(p)
    fits = [cs.DantzigSet(beta, cp.sum_squares(X @ beta - y), 0)]
    yield "any feasible point", cs.simplex_lstsq(X, y)
    yield "hard thresholding, told s", SimplexRegression("iht", s).fit(X, y).coef_
    for name, norm in [("largest ℓ∞ norm", cp.norm_inf), ("largest ℓ₂ norm", cp.sum_squares)]:
        cs.solve(cp.Problem(cp.Maximize(norm(beta)), fits))
        yield name, beta.value


rates = {}
for place, n in enumerate(counts):
    for _ in range(trials):
        X, truth = rng.standard_normal((n, p)), np.append(rng.random(s), np.zeros(p - s))
        truth = rng.permutation(truth / truth.sum())
        for name, found in estimates(X, X @ truth):
            rates.setdefault(name, np.zeros(counts.size))[place] += (
                np.allclose(found, truth) / trials
            )

for name, rate in rates.items():
    errors = np.sqrt((rate * (1 - rate)).clip(0) / trials)
    plt.errorbar(counts, rate, errors, fmt="o-", capsize=3, label=name)
plt.gca().set(
    xlabel="measurements", ylabel="share recovered ± standard error", title=f"p = {p}, s = {s}"
)
plt.legend()
plt.show()

# %%
# **Against the paper.** As there, the ℓ₂ norm needs the fewest measurements. Our feasible point is
# a vertex of the set, and our ℓ₂ search starts from its analytic centre and tries two variants of
# that start, where the paper starts from its feasible point.
#
# **Exercise.** State the set as ``[cs.Simplex(beta), X @ beta == y]``, and check that the rates
# stay the same.
