r"""
A sparse low-rank matrix from bilinear measurements
===================================================

Interactions between two sets of features give :math:`y_i = a_i^\top B c_i`. If a few features on
each side act together, :math:`B` has low rank and sparse factors. Under a smooth loss the solve
works on those factors, so 40000 unknowns need only 700 measurements and a moment.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

rng = np.random.default_rng(0)
truth = np.zeros((200, 200))
truth[5:11, 8:14], truth[18:23, 20:27] = 0.2, -0.15
A, C = rng.standard_normal((2, 700, 200))
y = np.sum(A @ truth * C, axis=1) + 0.05 * rng.standard_t(2, 700)

B = cp.Variable(truth.shape)
residuals = cp.sum(cp.multiply(A @ B, C), axis=1) - y
objective = cp.mean(cp.huber(residuals, 0.5)) + 0.03 * cs.mixed_norm(B, gamma=0.4)
print(cs.solve(cp.Problem(cp.Minimize(objective))))

figure, axes = plt.subplots(1, 2, figsize=(8, 3.5), layout="constrained")
for ax, (title, matrix) in zip(axes, {"truth": truth, "estimate": B.value}.items()):
    shown = ax.imshow(matrix[:40, :40], cmap="RdBu_r", vmin=-0.25, vmax=0.25)
    ax.set(title=f"{title}, top left corner", xlabel="feature of c", ylabel="feature of a")
figure.colorbar(shown, ax=axes, label="interaction")
plt.show()
