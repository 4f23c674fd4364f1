r"""
A rolling backtest
==================

Each month, the last five years of returns choose a portfolio, less a cost for trading away from the
present one. The window and the holdings are Parameters. So the problem is read once, and with
``warm_start`` each solve goes on from the last. The prices are Matplotlib's sample of six stocks,
all of which survived, so the growth says nothing about these strategies.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import prices

import cvxsimplex as cs

returns = prices.sample_returns()
R, months, fee = returns.to_numpy(), 60, 0.002

w, held, window = cp.Variable(6), cp.Parameter(6), cp.Parameter((months, 6))
trading = fee * cp.norm1(w - held)
risks = {"volatility": cp.std(window @ w), "CVaR at 90%": cp.cvar(-window @ w, 0.9)}

ax = plt.subplots(layout="constrained")[1]
for name, risk in risks.items():
    problem = cp.Problem(cp.Minimize(risk + trading), [cs.Simplex(w), w <= 0.5])
    held.value, gains = np.full(6, 1 / 6), []
    for month in range(months, len(R)):
        window.value = R[month - months : month]
        problem.solve(method="cccp", warm_start=True)
        gains.append(R[month] @ w.value - trading.value)
        held.value = w.value * (1 + R[month]) / (1 + R[month] @ w.value)
    error = 12 * np.std(gains) / np.sqrt(len(gains))
    label = f"least {name}: {12 * np.mean(gains):.0%} a year, standard error {error:.0%}"
    ax.semilogy(returns.index[months:], np.cumprod(1 + np.array(gains)), label=label)
ax.set(xlabel="year", ylabel="wealth, after fees")
ax.legend()
plt.show()
