r"""
Tail risk and outliers
======================

Variance counts gains and losses alike, and a squared error lets one bad row decide the fit. The
conditional value at risk is the mean of the worst 5% of the :math:`n` losses :math:`-Rw`:

.. math:: \mathrm{CVaR}(w) = \min_a\; a + \frac{1}{0.05\,n} \sum_i (-r_i^\top w - a)_+.

Here half of the assets pay a steady premium and sometimes crash together. Portfolios under a limit
on volatility load up on them; those under a limit on CVaR see the crashes. Both may hold cash.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs
from cvxsimplex.estimators import SimplexRegression

rng = np.random.default_rng(0)
R = rng.normal(0.5, 2, (2000, 20)) + rng.normal(0, 2, (2000, 1))  # per cent
crashes = rng.random((2000, 1)) < 0.02
R[:, :10] = rng.normal(0.75, 0.5, (2000, 10)) - 12 * crashes

w, level = cp.Variable(20), cp.Parameter(nonneg=True)
mean, budget = cp.Maximize(R.mean(axis=0) @ w), [w >= 0, cp.sum(w) <= 1]
risks = {"volatility": cp.std(R @ w), "CVaR": cp.cvar(-R @ w, 0.95)}
levels = {"volatility": np.linspace(0.1, 1.5, 15), "CVaR": np.linspace(0.2, 3, 15)}

left, right = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")[1]
for name, risk in risks.items():
    frontier = cs.path(cp.Problem(mean, [*budget, risk <= level]), level, levels[name])
    tails = [cp.cvar(-R @ weights, 0.95).value for weights in frontier.solutions]
    left.plot(tails, frontier.objectives, ".-", label=f"a limit on {name}")
left.set(xlabel="CVaR (%)", ylabel="mean return (%)")
left.legend()

# %%
# A limit's dual is the return that one more unit of risk would buy.

limit = risks["CVaR"] <= 1.5
result = cs.solve(cp.Problem(mean, [*budget, limit]))
print(f"{result.route}: cash {1 - w.value.sum():.0%}, price of CVaR {limit.dual_value:.3f}")

# %%
# In regression, Huber's loss is quadratic for small residuals and linear for large ones. Five
# wild targets in a hundred spoil least squares, and barely move the robust fit.

X = rng.standard_normal((100, 30))
truth = np.r_[0.5, 0.3, 0.2, np.zeros(27)]
y = X @ truth + 0.1 * rng.standard_normal(100) + 15 * (np.arange(100) < 5)
right.bar(np.arange(30), truth, color="0.85", label="truth")
for loss, marker in [("squared_error", "x"), ("huber", "o")]:
    right.plot(SimplexRegression(loss=loss).fit(X, y).coef_, marker, fillstyle="none", label=loss)
right.set(xlabel="column", ylabel="weight")
right.legend()
plt.show()

# %%
# **Exercise.** Allow short positions with ``cp.sum(w) == 1`` and ``cp.norm1(w) <= 1.6``. How far
# does the CVaR frontier rise?
