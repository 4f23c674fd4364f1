r"""
Rebalancing under limits
========================

Real portfolios have caps, sector limits and current holdings :math:`h`. A turnover limit
:math:`\|w - h\|_1 \le T` and a trading cost keep the problem on the native route, and many
holdings stay exactly untouched. The limit's multiplier is the price of one more unit of trading.
Pass a CSV file of prices, with dates in the first column, to use your own.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import prices

import cvxsimplex as cs

if (quotes := prices.from_command_line()) is not None:
    history = quotes.pct_change().dropna()
else:
    draws = np.random.default_rng(2).normal(0.002, 0.02, (200, 25))
    history = pd.DataFrame(draws[:, 1:] * np.linspace(0.7, 2, 24) + draws[:, :1]).add_prefix("S")
tickers = history.columns
held = pd.Series(1 / tickers.size, tickers)
sectors = pd.get_dummies(np.arange(tickers.size) % 4, dtype=float).T  # replace with your own

w, turnover = cp.Variable(tickers.size), cp.Parameter(nonneg=True, value=0.3)
traded = cp.norm1(w - held.to_numpy())
risk = cp.quad_form(w, history.cov().to_numpy()) - 0.02 * history.mean().to_numpy() @ w
limits = [w <= 3 / tickers.size, sectors.to_numpy() @ w <= 0.27, traded <= turnover]
problem = cp.Problem(cp.Minimize(risk + 1e-5 * traded), [cs.Simplex(w), *limits])

print(cs.solve(problem).route)
trades = pd.Series(w.value, tickers) - held
print(
    f"{(trades.abs() < 1e-12).sum()} holdings untouched; "
    f"turnover's price {limits[2].dual_value:.2e}"
)

left, right = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")[1]
trades[trades.abs() > 1e-12].sort_values().plot.bar(ax=left, ylabel="trade", title="T = 0.3")
path = cs.path(problem, turnover, np.linspace(0, 1.2, 25))
right.plot(path.values, 1e4 * path.objectives)
right.set(xlabel="turnover limit T", ylabel="objective × 10⁴")
plt.show()

# %%
# **Exercise.** Add ``cs.Cardinality(w, 16)``. What is the least turnover that allows it?
