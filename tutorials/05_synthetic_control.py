r"""
Synthetic control
=================

What would have happened without the treatment? A synthetic control is the mixture of untreated
units that best follows the treated one before the treatment:
:math:`\min_{w \in \Delta} \|Y_{\text{donors}} w - y\|^2`. Exact zeros say which donors matter.
The panel here is simulated, with a true effect that grows to −12.
"""

import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs
from cvxsimplex.estimators import SimplexRegression

rng = np.random.default_rng(1)
years, before = np.arange(1970, 2001), np.arange(1970, 2001) < 1989
trends = np.cumsum(rng.normal(0, 2.5, (years.size, 3)), axis=0) + [120, 100, 80]
panel = trends @ rng.dirichlet(np.ones(3), 31).T + rng.normal(0, 0.8, (years.size, 31))
panel[:, 0] -= np.maximum(years - 1988, 0)


def gap(unit):
    """The unit less its synthetic control; the treated unit 0 is never a donor."""
    donors = np.setdiff1d(np.arange(1, 31), unit)
    weights = cs.simplex_lstsq(panel[before][:, donors], panel[before, unit])
    if unit == 0:
        print({f"unit {j}": round(float(w), 3) for j, w in zip(donors, weights) if w > 0})
    return panel[:, unit] - panel[:, donors] @ weights


# %%
# A placebo test pretends that each donor was treated. The effect is credible if the treated
# unit's gap grows more, relative to its earlier fit, than theirs do.

gaps = np.array([gap(unit) for unit in range(31)])
ratios = (gaps[:, ~before] ** 2).mean(axis=1) / (gaps[:, before] ** 2).mean(axis=1)
print(
    f"mean effect {gaps[0, ~before].mean():.1f}, placebo p-value {np.mean(ratios >= ratios[0]):.3f}"
)

plt.plot(years, gaps[1:].T, color="0.8")
plt.plot(years, gaps[0], "C3", linewidth=2, label="treated unit")
plt.axvline(1988, color="k", linestyle=":")
plt.gca().set(xlabel="year", ylabel="gap to the synthetic control", title="Placebos in grey")
plt.legend()
plt.show()

# %%
# With 19 years and 30 donors, the plain fit follows the noise. Shrinking the weights toward equal
# ones spreads them over more donors.

shrunk = SimplexRegression("shrunk").fit(panel[before, 1:], panel[before, 0])
effect = panel[~before, 0] - shrunk.predict(panel[~before, 1:])
print(f"shrunk: mean effect {effect.mean():.1f} from {shrunk.support_.size} donors (truth −6.5)")

# %%
# **Exercise.** Pass ``max_nonzeros=3``. How much does the estimated effect move?
