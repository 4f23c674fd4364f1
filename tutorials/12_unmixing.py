r"""
Unmixing an image
=================

Each pixel's spectrum is a mixture :math:`y = Ew` of a few materials' spectra, with abundances
:math:`w` on the simplex. All pixels share :math:`E^\top E`, so ``simplex_lstsq`` takes the whole
image as one matrix. The scene here is simulated.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.special import softmax

import cvxsimplex as cs

rng = np.random.default_rng(0)
spectra = np.abs(gaussian_filter(rng.standard_normal((100, 4)), (5, 0))) + 0.1
truth = softmax(150 * gaussian_filter(rng.standard_normal((4, 80, 80)), (0, 7, 7)), axis=0).reshape(
    4, -1
)
pixels = spectra @ truth + 0.04 * rng.standard_normal((100, 6400))

abundances = cs.simplex_lstsq(spectra, pixels)
sparser = cs.simplex_lstsq(spectra, pixels, max_nonzeros=2)
for name, found in [("least squares", abundances), ("at most two materials", sparser)]:
    error, size = np.sqrt(np.mean((found - truth) ** 2)), np.count_nonzero(found) / 6400
    print(f"{name}: error {error:.4f}, {size:.2f} materials in a pixel")

figure, axes = plt.subplots(2, 4, figsize=(9, 4.5), layout="constrained")
for ax, image in zip(axes.flat, [*truth, *abundances]):
    shown = ax.imshow(image.reshape(80, 80), vmin=0, vmax=1)
    ax.set(xticks=[], yticks=[])
axes[0, 0].set_ylabel("truth")
axes[1, 0].set_ylabel("estimate")
figure.colorbar(shown, ax=axes, label="abundance")
plt.show()

# %%
# The declarative form takes the same route.

W = cp.Variable(truth.shape)
print(
    cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(spectra @ W - pixels)), [cs.Simplex(W, axis=0)]))
)

# %%
# **Exercise.** Pass ``penalty=1e-3``, or add ``cs.neg_l2(W)``. How many pixels become pure?
