r"""
Sparse portfolios
=================

A long-only Markowitz portfolio solves
:math:`\min_{w \in \Delta} w^\top \Sigma w - \tau \mu^\top w`.
Experiment S1.4 of the simplex paper makes it sparser in several ways, and compares Sharpe ratios
on later weeks. Pass a CSV file of weekly prices (dates in the first column, a ticker on each
other) to use your own; the last fifth is held out.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import prices

import cvxsimplex as cs

if (quotes := prices.from_command_line()) is not None:
    returns = np.log(quotes).diff().dropna()
else:
    rng = np.random.default_rng(0)
    market = rng.normal(0.002, 0.015, (264, 1)) * rng.uniform(0.2, 1.5, 300)
    returns = pd.DataFrame(
        market + rng.normal(0, rng.uniform(0.02, 0.08, 300), (264, 300))
    ).add_prefix("S")
split = round(len(returns) * 208 / 264)
past, future = returns.to_numpy()[:split], returns.to_numpy()[split:]
mean, factor = past.mean(axis=0), (past - past.mean(axis=0)) / np.sqrt(split - 1)

w, lam, k = cp.Variable(mean.size), cp.Parameter(nonneg=True), cp.Parameter()
axes = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained", sharey=True)[1]
for ax, tau in zip(axes, (1e-4, 5e-3)):
    risk, long_only = cp.sum_squares(factor @ w) - tau * mean @ w, [cs.Simplex(w)]
    cs.solve(cp.Problem(cp.Minimize(risk), long_only))
    with np.errstate(divide="ignore"):
        adaptive = cs.weighted_l1(w, 1 / w.value)
    paths = {
        "negative ℓ₂": cs.path(cp.Problem(cp.Minimize(risk + lam * cs.neg_l2(w)), long_only), lam),
        "weighted ℓ₁": cs.path(cp.Problem(cp.Minimize(risk + lam * adaptive), long_only), lam),
        "at most k": cs.path(
            cp.Problem(cp.Minimize(risk), [*long_only, cs.Cardinality(w, k)]), k, [2, 5, 10, 20]
        ),
    }
    for name, path in paths.items():
        later = future @ path.solutions.T
        sharpe, error = later.mean(axis=0) / later.std(axis=0, ddof=1), len(future) ** -0.5
        ax.semilogx(path.sizes, sharpe, ".-", label=name)
        ax.fill_between(path.sizes, sharpe - error, sharpe + error, alpha=0.12)
    ax.set(xlabel="holdings", title=f"τ = {tau}")
axes[0].set_ylabel("later Sharpe ratio ± standard error")
axes[0].legend()
print(pd.Series(paths["at most k"].solutions[1], returns.columns).loc[lambda own: own > 0])
plt.show()

# %%
# **Against the paper.** On the paper's NASDAQ data, with log returns and no cleaning, the hold-out
# Sharpe ratios of the unpenalised portfolios are negative: −0.42 and −0.39. On one hold-out period
# of 56 weeks a Sharpe ratio has a standard error of about 0.13, so read the curves with care.
#
# **Exercise.** Add ``mean @ w >= floor`` with a Parameter, and draw the efficient frontier with
# ``cs.path(problem, floor)``.
