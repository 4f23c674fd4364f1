r"""
Sparse principal components
===========================

A sparse component maximises :math:`u^\top \Sigma u` over unit vectors with few nonzeros. Each power
step multiplies by :math:`\Sigma` and soft-thresholds, as the mixed norm's atoms :math:`uu^\top`
suggest. On scikit-learn's handwritten digits, the components are strokes.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from cvxsimplex.estimators import SparsePCA

X = load_digits().data
fits = {"PCA": PCA(5).fit(X), "8 pixels each": SparsePCA(5, max_nonzeros=8).fit(X)}

axes = plt.subplots(2, 5, figsize=(9, 4), layout="constrained")[1]
for row, (name, fit) in zip(axes, fits.items()):
    row[0].set_ylabel(name)
    for ax, component, share in zip(row, fit.components_, fit.explained_variance_ratio_):
        ax.imshow(component.reshape(8, 8), cmap="RdBu_r", vmin=-0.5, vmax=0.5)
        ax.set(xticks=[], yticks=[], title=f"{share:.1%}")
plt.show()

# %%
# Sparse components are not orthogonal, so each share is the variance that a component adds to the
# ones before it. Left to itself, the estimator keeps every pixel that the data shows to belong.

print("pixels chosen automatically:", np.count_nonzero(SparsePCA().fit(X).components_))
for name, fit in fits.items():
    restored = fit.inverse_transform(fit.transform(X))
    print(f"{name}: root mean square error {np.sqrt(np.mean((restored - X) ** 2)):.2f} in a pixel")

# %%
# **Exercise.** Plot the first component's variance against ``max_nonzeros``. How many pixels give
# 90% of the dense component's variance?
