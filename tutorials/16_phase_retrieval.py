r"""
Sparse phase retrieval
======================

Intensities :math:`y_i = (x_i^\top\beta)^2` lose the sign, but they are linear in
:math:`B = \beta\beta^\top`, which has rank one and sparse factors. The mixed-norm poster shows that
about :math:`s \log(d/s)` samples suffice. Its phase diagram is drawn here with the default
heuristic, which is told neither s nor σ; ``--full`` uses d = 1000.
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs
from cvxsimplex.estimators import SparsePhaseRetrieval

d, step, trials = (1000, 5, 10) if "--full" in sys.argv else (200, 3, 3)
sizes, counts, rng = step * np.arange(1, 6), 7 * step * np.arange(1, 8), np.random.default_rng(0)


def error(estimator, n, s):
    signal = np.append(rng.standard_normal(s), np.zeros(d - s))
    X, signal = rng.standard_normal((n, d)), signal / np.linalg.norm(signal)
    found = estimator.fit(X, (X @ signal) ** 2 + 0.05 * rng.standard_normal(n)).coef_
    return min(np.linalg.norm(found - signal), np.linalg.norm(found + signal))


with warnings.catch_warnings(action="ignore", category=cs.ModelWarning):  # failed fits say so
    successes = [
        [np.mean([error(SparsePhaseRetrieval(), n, s) < 0.1 for _ in range(trials)]) for s in sizes]
        for n in counts
    ]
plt.colorbar(
    plt.pcolormesh(sizes, counts, successes, cmap="gray", vmin=0, vmax=1), label="share recovered"
)
plt.gca().set(
    xlabel="nonzeros s", ylabel="samples n", xticks=sizes, yticks=counts, title=f"d = {d}"
)
plt.show()

# %%
# The heuristic is not a solver of the poster's programme (3). Given λ and γ, the estimator runs the
# poster's Algorithm 1 on that programme instead. The authors' choice of them needs s and σ.

n, s = counts[-1], sizes[0]
lam = 4 * 0.05 * np.sqrt(s * (1 + np.log(d / s)) / n)
for refit in (False, True):
    print(
        f"refit={refit}: error {error(SparsePhaseRetrieval(lam, s**-0.5, refit=refit), n, s):.3f}"
    )

# %%
# **Exercise.** Use entries of ±1. Why does the boundary move up?
