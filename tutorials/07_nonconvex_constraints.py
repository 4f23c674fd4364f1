r"""
Nonconvex constraints
=====================

"Circles must not overlap" is :math:`\|c_i - c_j\| \ge r_i + r_j`, which is not convex. Such
constraints go to DCCP's penalty method: it linearises their concave parts, and charges ever more
for violating them. cvxsimplex scales the problem first, and checks feasibility afterwards.
"""

from itertools import combinations

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

radii = np.linspace(1, 3, 9)
centres, half_side = cp.Variable((9, 2)), cp.Variable()
i, j = np.transpose(list(combinations(range(9), 2)))
apart = cp.norm(centres[i] - centres[j], axis=1) >= radii[i] + radii[j]
inside = cp.abs(centres) + radii[:, None] <= half_side

result = cs.solve(cp.Problem(cp.Minimize(half_side), [apart, inside]), starts=4)
print(result)

ax, edge = plt.gca(), (-result.value, result.value)
for centre, radius in zip(centres.value, radii):
    ax.add_patch(plt.Circle(centre, radius, alpha=0.6))
ax.set(
    xlabel="x",
    ylabel="y",
    xlim=edge,
    ylim=edge,
    aspect="equal",
    title="A local optimum, not a proved best",
)
plt.show()

# %%
# **Exercise.** Try ``starts=30``. Then add ``half_side <= 5``, and read the status and the message:
# finding no feasible point is not a proof that there is none.
