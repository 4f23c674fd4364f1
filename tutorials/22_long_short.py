r"""
Long-short portfolios
=====================

A 130/30 portfolio may sell short up to 30% of its value, and buy more with the proceeds:
:math:`\sum w = 1` and :math:`\|w\|_1 \le 1.6`. The ℓ₁ limit keeps exact zeros. A ``path`` over the
limit on volatility is the efficient frontier. The prices are Matplotlib's sample of six stocks.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import prices

import cvxsimplex as cs

returns = prices.sample_returns()
mean, cov = 12 * returns.mean().to_numpy(), 12 * returns.cov().to_numpy()

w, volatility = cp.Variable(mean.size), cp.Parameter(nonneg=True, name="volatility")
risk_limit = cp.sqrt(cp.quad_form(w, cov)) <= volatility
books = {"long only": [cs.Simplex(w)], "130/30": [cp.sum(w) == 1, cp.norm1(w) <= 1.6]}

ax = plt.subplots(layout="constrained")[1]
for book in books.values():
    problem = cp.Problem(cp.Maximize(mean @ w), [*book, risk_limit])
    frontier = cs.path(problem, volatility, np.linspace(0.25, 0.6, 15))
    frontier.plot_frontier(ax=ax)
ax.set(xlabel="limit on yearly volatility", ylabel="yearly mean return, in sample")
ax.legend(list(books))
plt.show()

print(frontier.to_frame(returns.columns).iloc[::4].round(2))
