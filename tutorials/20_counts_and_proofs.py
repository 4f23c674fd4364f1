r"""
Trades, fixed costs and a proof
===============================

A manager holds 40 stocks in equal parts, and wants less risk for few trades. ``Cardinality`` counts
any affine expression, so a limit on trades is a limit on :math:`w - h`. ``norm0`` puts a price on
each trade instead. With ``gap=``, branch and bound proves each answer to be the best of all the
choices of stocks.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

rng = np.random.default_rng(0)
loadings = rng.normal(1, 0.4, 40)
cov = 4 * np.outer(loadings, loadings) + np.diag(rng.uniform(2, 12, 40))  # per cent, squared
held = np.full(40, 1 / 40)

w, n_trades = cp.Variable(40), cp.Parameter(nonneg=True, name="trades")
variance, limits = cp.quad_form(w, cov), [cs.Simplex(w), w <= 0.15]
problem = cp.Problem(cp.Minimize(variance), [*limits, cs.Cardinality(w - held, n_trades)])
frontier = cs.path(problem, n_trades, range(2, 21), gap=1e-4)

left, right = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")[1]
left.plot(frontier.values, np.sqrt(frontier.objectives), ".-")
left.set(xlabel="trades allowed", ylabel="least volatility (%)", xticks=range(2, 21, 2))

# %%
# Now each trade has a fixed cost, in the units of the objective, and must move at least 2% of the
# portfolio. The solve itself decides how many are worth it. ``verbose`` shows the proof.

objective = cp.Minimize(variance + cs.norm0(w - held, 0.09))
lots = cs.Cardinality(w - held, min_weight=0.02)
result = cs.solve(cp.Problem(objective, [*limits, lots]), gap=1e-4, time_limit=60, verbose=True)
trades = w.value - held
print(f"{np.count_nonzero(trades)} trades, within {result.gap:.0e} of the best possible")

right.scatter(loadings, 100 * trades)
right.set(xlabel="loading on the market", ylabel="trade (% of the portfolio)")
plt.show()

# %%
# The same option proves the global minimum under the negative ℓ₂ penalty. Without it, the answer
# is a stationary point, and its bound says little.

X = rng.standard_normal((60, 200))
y = X[:, :4] @ [0.4, 0.3, 0.2, 0.1] + 0.1 * rng.standard_normal(60)
beta = cp.Variable(200)
loss = cp.sum_squares(X @ beta - y) / 60
penalised = cp.Problem(cp.Minimize(loss + 0.3 * cs.neg_l2(beta)), [cs.Simplex(beta)])
for gap in (None, 1e-4):
    result = cs.solve(penalised, gap=gap)
    print(f"gap={gap}: value {result.value:.5f}, bound {result.bound:.5f}")

# %%
# **Exercise.** Put the stocks in four sectors of ten, and allow at most two trades in each. How
# much volatility does that cost, against eight trades anywhere?
