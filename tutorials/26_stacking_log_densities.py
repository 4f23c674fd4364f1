r"""
Stacking log densities
======================

Probabilistic models are compared by their log densities :math:`\ell_{ij}` at held-out points, as
from leave-one-out cross-validation. Stacking maximises
:math:`\sum_i \log \sum_j w_j e^{\ell_{ij}}`. With ``log=True``, nothing underflows. The data is the
areas of cell nuclei in scikit-learn's breast cancer set.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import KFold

import cvxsimplex as cs

areas = load_breast_cancer().data[:, 3]
models = {
    "normal": lambda seen: stats.norm(*stats.norm.fit(seen)),
    "gamma": lambda seen: stats.gamma(*stats.gamma.fit(seen, floc=0)),
    "lognormal": lambda seen: stats.lognorm(*stats.lognorm.fit(seen, floc=0)),
    "narrow kernels": lambda seen: stats.gaussian_kde(seen, 0.08),
    "wide kernels": lambda seen: stats.gaussian_kde(seen, 0.5),
}
log_densities = np.empty((areas.size, len(models)))
for train, test in KFold(10, shuffle=True, random_state=0).split(areas):
    log_densities[test] = np.transpose(
        [fit(areas[train]).logpdf(areas[test]) for fit in models.values()]
    )

weights = cs.mixture_weights(log_densities, log=True)

grid = np.linspace(1, 2600, 400)
densities = np.array([fit(areas).pdf(grid) for fit in models.values()])
ax = plt.subplots(layout="constrained")[1]
ax.hist(areas, 50, density=True, color="0.85")
for name, weight, density in zip(models, weights, densities):
    ax.plot(grid, density, linewidth=0.8, label=f"{name}: {weight:.2f}")
ax.plot(grid, weights @ densities, "k", linewidth=2, label="stacked")
ax.set(xlabel="mean area of nuclei", ylabel="density")
ax.legend(title="weights")
plt.show()
