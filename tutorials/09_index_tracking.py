r"""
Tracking an index with few stocks
=================================

Following an index with :math:`k` stocks is :math:`\min \|Rw - r\|^2` over the simplex, with at most
:math:`k` nonzeros. ``Cardinality`` searches supports by exchanges, with no mixed-integer solver,
and ``path`` over :math:`k` gives the whole trade-off. Pass a CSV file of prices, with dates in the
first column and the index in the second, to use your own.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import prices

import cvxsimplex as cs

if (quotes := prices.from_command_line()) is not None:
    table = quotes.pct_change().dropna()
    index, stocks = table.iloc[:, 0], table.iloc[:, 1:]
else:
    rng = np.random.default_rng(0)
    common = rng.normal(0, 0.012, (300, 4)) @ rng.uniform(0, 1, (4, 150))
    stocks = pd.DataFrame(common + rng.normal(0, 0.03, (300, 150))).add_prefix("S")
    index = stocks @ rng.dirichlet(np.full(150, 0.4))
R, r, half = stocks.to_numpy(), index.to_numpy(), len(index) // 2

w, k = cp.Variable(R.shape[1]), cp.Parameter(integer=True, value=10)
error = cp.sum_squares(R[:half] @ w - r[:half]) / half
problem = cp.Problem(cp.Minimize(error), [cs.Simplex(w), cs.Cardinality(w, k, min_weight=0.02)])
result = cs.solve(problem)
print(pd.Series(w.value, stocks.columns).nlargest(10).round(3))
print(f"squared error {result.value:.2e}; no choice of stocks has under {result.bound:.2e}")

path = cs.path(problem, k, [1, 2, 3, 5, 7, 10, 15, 20])
for name, rows in [("fitted weeks", slice(half)), ("later weeks", slice(half, None))]:
    plt.plot(
        path.values, 100 * np.std(path.solutions @ R[rows].T - r[rows], axis=1), "o-", label=name
    )
plt.gca().set(xlabel="most stocks allowed", ylabel="weekly tracking error (%)", ylim=(0, None))
plt.legend()
plt.show()

# %%
# The search is local. With about as many stocks as weeks the bound stays far under it, and ``gap=``
# would take very long to close that.
#
# **Exercise.** Add ``w <= 0.08``. Which values of k become infeasible, and what does the message
# of ``cs.solve`` say for one of them?
