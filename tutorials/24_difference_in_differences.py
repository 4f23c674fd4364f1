r"""
Synthetic difference in differences
===================================

A synthetic control fails when the treated unit lies outside its donors' range. An intercept lets it
match their trend alone. Weights :math:`\omega` on units and :math:`\lambda` on earlier years, each
on a simplex, then give a weighted difference in differences:

.. math:: \hat\tau = (\bar y_{\text{after}} - \lambda^\top y_{\text{before}})
   - \sum_j \omega_j (\bar Y_{\text{after}, j} - \lambda^\top Y_{\text{before}, j}).

The panels are simulated, with a true effect of −5.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

rng = np.random.default_rng(0)
before, after = slice(20), slice(20, None)


def weights_with_intercept(X, y, ridge=0.0):
    w, level = cp.Variable(X.shape[1]), cp.Variable()
    loss = cp.sum_squares(X @ w + level - y) / len(y) + ridge * cp.sum_squares(w)
    cs.solve(cp.Problem(cp.Minimize(loss), [cs.Simplex(w)]))
    return w.value


def estimates(y, Y):
    gaps = y - Y.mean(axis=1)
    yield "difference in differences", gaps[after].mean() - gaps[before].mean()
    gaps = y - Y @ cs.simplex_lstsq(Y[before], y[before])
    yield "synthetic control", gaps[after].mean()
    gaps = y - Y @ weights_with_intercept(Y[before], y[before], ridge=1.0)
    years = weights_with_intercept(Y[before].T, Y[after].mean(axis=0))
    yield "both", gaps[after].mean() - years @ gaps[before]


effects = {}
for _ in range(50):
    trends = np.cumsum(rng.normal(0, 2, (26, 3)), axis=0) @ rng.dirichlet(np.ones(3), 31).T
    panel = trends + rng.normal(50, 4, 31) + rng.normal(0, 0.5, (26, 31))
    panel[:, 0] += 8 - 5 * (np.arange(26) >= 20)
    for name, effect in estimates(panel[:, 0], panel[:, 1:]):
        effects.setdefault(name, []).append(effect)

ax = plt.subplots(figsize=(7, 3), layout="constrained")[1]
ax.boxplot(list(effects.values()), tick_labels=list(effects), orientation="horizontal")
ax.axvline(-5, color="k", linestyle=":")
ax.set(xlabel="estimated effect in 50 panels (the truth is dotted)")
plt.show()
