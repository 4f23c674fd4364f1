r"""
Archetypal analysis
===================

Archetypes :math:`Z = XB` are mixtures of samples, and each sample is a mixture of archetypes:
:math:`\min \|X - XBA\|^2`, with the columns of :math:`A` and :math:`B` on simplices. With the rest
fixed, all of :math:`A`, or one column of :math:`B`, is least squares on the simplex. Taking them in
turn gives a local minimum. The data is the threes among scikit-learn's handwritten digits.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits

import cvxsimplex as cs

digits = load_digits()
X = digits.data[digits.target == 3].T
Z = np.random.default_rng(0).choice(X, 6, replace=False, axis=1)

for _ in range(40):
    A = cs.simplex_lstsq(Z, X)
    for k in np.flatnonzero(A.any(axis=1)):
        wanted = Z[:, k] + (X - Z @ A) @ A[k] / (A[k] @ A[k])
        Z[:, k] = X @ cs.simplex_lstsq(X, wanted)

A = cs.simplex_lstsq(Z, X)
explained = 1 - np.sum((X - Z @ A) ** 2) / np.sum((X.T - X.mean(axis=1)) ** 2)
figure, axes = plt.subplots(1, 6, figsize=(9, 2.2), layout="constrained")
for ax, archetype, share in zip(axes, Z.T, A.mean(axis=1)):
    ax.imshow(archetype.reshape(8, 8), cmap="gray_r")
    ax.set(xticks=[], yticks=[], xlabel=f"mean weight {share:.2f}")
figure.suptitle(f"Six archetypes explain {explained:.0%} of the variance")
plt.show()
