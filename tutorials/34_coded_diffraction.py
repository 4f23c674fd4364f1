r"""
Imaging from coded diffraction
==============================

A camera sees only :math:`|F(m_l \odot \beta)|^2`, the intensities of a complex image's Fourier
transform behind a few masks :math:`m_l`. As a ``LinearOperator``, that design is never stored. The
image is the brightest part of Matplotlib's sample MRI scan, with a phase added. The camera counts
photons, and has five hot pixels.
"""

import matplotlib.cbook
import matplotlib.pyplot as plt
import numpy as np
from scipy.fft import fft2, ifft2
from scipy.sparse.linalg import LinearOperator

from cvxsimplex.estimators import SparsePhaseRetrieval

with matplotlib.cbook.get_sample_data("s1045.ima.gz") as file:
    scan = np.frombuffer(file.read(), ">u2").reshape(256, 256)[::2, ::2]
image = scan * (scan > np.quantile(scan, 0.9)) * np.exp(4j * np.linspace(0, 1, 128))

rng = np.random.default_rng(0)
masks = 1j ** rng.integers(4, size=(3, 128, 128))


def forward(pixels):
    return fft2(masks * pixels.reshape(128, 128), norm="ortho")


def adjoint(fields):
    return np.sum(masks.conj() * ifft2(fields.reshape(masks.shape), norm="ortho"), axis=0)


X = LinearOperator((masks.size, image.size), forward, adjoint, dtype=complex)
image *= np.sqrt(50 / np.mean(np.abs(image) ** 2))  # 50 photons in a pixel, on average
y = rng.poisson(np.abs(X @ image.ravel()) ** 2)
y[rng.choice(y.size, 5)] = 65535

fit = SparsePhaseRetrieval().fit(X, y)
found = fit.coef_.reshape(128, 128) * np.sign(np.vdot(fit.coef_, image))  # the unknown phase
print(f"relative error {np.linalg.norm(found - image) / np.linalg.norm(image):.3f}")
print(f"{fit.support_.size} pixels; {fit.outliers_.size} measurements left out")

panels = {
    "photons behind one mask": (y[: image.size].reshape(128, 128).clip(0, 250), "gray"),
    "recovered amplitude": (np.abs(found), "gray"),
    "recovered phase": (np.where(found != 0, np.angle(found), np.nan), "twilight"),
}
axes = plt.subplots(1, 3, figsize=(10, 3), layout="constrained")[1]
for ax, (title, (picture, colours)) in zip(axes, panels.items()):
    plt.colorbar(ax.imshow(picture, cmap=colours))
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
