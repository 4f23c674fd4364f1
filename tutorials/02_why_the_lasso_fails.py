r"""
Why the lasso fails on the simplex
==================================

On the simplex :math:`\|\beta\|_1 = 1`, so the lasso's penalty is a constant. No other convex
penalty can help either: one that treats the entries alike is lowest at the centre, by Jensen's
inequality. A penalty that prefers vertices has to be nonconvex, like :math:`-\|\beta\|_2^2`.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

corners = np.array([[0, 0], [1, 0], [0.5, 0.75**0.5]])
grid = np.array([(i, j, 60 - i - j) for i in range(61) for j in range(61 - i)]) / 60
penalties = {
    r"$\|\beta\|_1$: flat": np.ones(len(grid)),
    r"$1/\|\beta\|_\infty$": 1 / grid.max(axis=1),
    r"$-\|\beta\|_2^2$": -(grid**2).sum(axis=1),
}
axes = plt.subplots(1, 3, figsize=(9, 3), layout="constrained")[1]
for ax, (title, values) in zip(axes, penalties.items()):
    levels = np.linspace(values.min() - 1e-9, values.max() + 1e-9, 13)
    ax.tricontourf(*(grid @ corners).T, values, levels[:: 12 if np.ptp(values) == 0 else 1])
    ax.set(title=title, aspect="equal")
    ax.axis("off")
plt.show()

# %%
# Dark is cheap. For denoising the effect has a closed form: the minimiser of
# :math:`\|\beta - a\|^2 - \lambda\|\beta\|^2` is the projection of :math:`a / (1 - \lambda)` on
# the simplex. The penalty stretches the data until small entries fall off.

a = np.array([0.4, 0.3, 0.15, 0.1, 0.05])
beta, lam = cp.Variable(5), cp.Parameter(nonneg=True, name="λ")
problem = cp.Problem(
    cp.Minimize(cp.sum_squares(beta - a) + lam * cs.neg_l2(beta)), [cs.Simplex(beta)]
)
path = cs.path(problem, lam, np.linspace(0, 0.95, 96))
path.plot(labels=[f"a = {entry}" for entry in a])
closed_form = cs.project_simplex(a / (1 - path.values[:, None]))
print("largest difference from the closed form:", np.abs(path.solutions - closed_form).max())
plt.show()

# %%
# **Exercise.** Put ``cp.norm1(beta)`` in place of ``cs.neg_l2(beta)``, and read the warning.
