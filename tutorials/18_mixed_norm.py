r"""
Your own model with the mixed norm
==================================

The mixed norm is :math:`\min \sum_k g(u_k) g(v_k)` over :math:`B = \sum_k u_k v_k^\top`, with
:math:`g(u) = \|u\|_2 + \gamma\|u\|_1`. It is believed intractable, so a solve returns a
decomposition, whose cost is an upper bound, and a proved lower bound. Here it completes a matrix
with a sparse block from 80% of its entries, under an absolute loss that ignores outliers.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

rng = np.random.default_rng(3)
u, v = np.zeros((2, 10))
u[1:5], v[4:9] = [2, 1, -1, 1.5], [1, -1, 2, 1, 1]
seen = rng.random((10, 10)) < 0.8
observed = np.outer(u, v) + 4 * (rng.random((10, 10)) < 0.04)

B = cp.Variable((10, 10))
loss = cp.sum(cp.abs(cp.multiply(seen, B - observed)))
result = cs.solve(cp.Problem(cp.Minimize(loss + 1.2 * cs.mixed_norm(B, gamma=0.2))))
print(
    f"the minimum is between {result.bound:.4f} and "
    f"{result.value:.4f}; certified: {result.certified}"
)
U, V = result.factors
print(
    "sizes of the leading atoms:",
    np.sort(np.linalg.norm(U, axis=0) * np.linalg.norm(V, axis=0))[:-4:-1].round(3),
)

images = {
    "truth": np.outer(u, v),
    "observed": np.where(seen, observed, np.nan),
    "estimate": B.value,
}
for ax, (title, image) in zip(
    plt.subplots(1, 3, figsize=(9, 3.2), layout="constrained")[1], images.items()
):
    ax.imshow(image, cmap="RdBu_r", vmin=-4, vmax=4)
    ax.set(title=title, xticks=[], yticks=[], facecolor="0.6")
plt.show()

# %%
# Restricted to a dictionary, the norm is an ordinary convex atom, and plain CVXPY solves with it.

dictionary = cs.OneSparseDictionary((10, 10)).add(U, V)
restricted = cp.Problem(cp.Minimize(loss + 1.2 * cs.mixed_norm(B, 0.2, dictionary)))
print(f"with the atoms found: {restricted.solve(solver='CLARABEL'):.4f}")
print("bounds on the norm of the truth:", cs.mixed_norm_bounds(np.outer(u, v), 0.2))

# %%
# **Exercise.** Add a second block that overlaps the first. The lower bound is exact only on blocks
# of rank one that do not overlap, so how wide does the gap become?
