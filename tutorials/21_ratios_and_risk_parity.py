r"""
The Sharpe ratio, and risk parity on a few stocks
=================================================

Ratios and products go in as they stand. The Sharpe ratio
:math:`\mu^\top w / \sqrt{w^\top \Sigma w}` is a concave function over a convex one, so its maximum
is global and certified, with or without a limit on the number of stocks.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

rng = np.random.default_rng(0)
loadings = rng.normal(1, 0.3, 100)
cov = 2 * np.outer(loadings, loadings) + np.diag(rng.uniform(2, 20, 100))  # per cent, squared
mean = 0.3 * loadings + rng.normal(0, 0.1, 100)

w = cp.Variable(100)
sharpe = mean @ w / cp.sqrt(cp.quad_form(w, cov))
for limits in ([], [cs.Cardinality(w, 6)]):
    result = cs.solve(cp.Problem(cp.Maximize(sharpe), [cs.Simplex(w), *limits]), gap=1e-4)
    n_held = np.count_nonzero(w.value)
    print(f"{n_held} stocks: Sharpe ratio {result.value:.4f}, certified {result.certified}")

# %%
# Stock :math:`i` contributes :math:`w_i (\Sigma w)_i` to the variance. Making the largest
# contribution as small as possible makes them equal here, and picks calm stocks. This model is not
# convex, so the answer is a local optimum.

contributions = cp.multiply(w, cov @ w)
shares = {"largest Sharpe ratio": contributions.value[w.value > 0]}

parity = cp.Problem(cp.Minimize(cp.max(contributions)), [cs.Simplex(w), cs.Cardinality(w, 6)])
cs.solve(parity)
shares["risk parity"] = contributions.value[w.value > 0]

panels = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")[1]
for panel, (name, parts) in zip(panels, shares.items()):
    panel.bar(np.arange(parts.size) + 1, 100 * np.sort(parts)[::-1] / parts.sum())
    panel.set(title=name, xlabel="stock held")
panels[0].set(ylabel="share of the variance (%)")
plt.show()

# %%
# **Exercise.** Maximise the Sharpe ratio while no stock contributes more than 5% of the variance:
# ``contributions <= 0.05 * cp.quad_form(w, cov)``. How many stocks does that take?
