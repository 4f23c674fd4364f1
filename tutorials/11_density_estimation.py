r"""
Density estimation
==================

Over a dictionary of densities :math:`\varphi_j`, the integrated squared error of a mixture is, up
to a constant, :math:`\beta^\top Q \beta - 2 c^\top \beta`, with
:math:`Q_{jk} = \int \varphi_j \varphi_k` and :math:`c_j` the sample mean of :math:`\varphi_j`.
Experiment S1.3 of the simplex paper minimises it on the simplex, and tunes each method on
validation data. ``--full`` runs it with 200 components and 50 trials.
"""

import sys

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import nnls
from scipy.stats import norm

import cvxsimplex as cs
from cvxsimplex.estimators import MixtureDensity

places, s, n, trials = (100, 10, 1000, 50) if "--full" in sys.argv else (30, 5, 500, 10)
rng = np.random.default_rng(0)
means, scales = np.tile(np.cumsum(rng.uniform(3.4, 6.8, places)), 2), np.repeat([1.0, 2.0], places)
Q = norm.pdf(means[:, None] - means, scale=np.hypot(scales[:, None], scales))


def draw(truth):
    chosen = rng.choice(truth.size, n, p=truth)
    return rng.normal(means[chosen], scales[chosen])


def candidates(c):
    beta, lam = cp.Variable(c.size), cp.Parameter(nonneg=True)
    risk, simplex = cp.quad_form(beta, Q) - 2 * c @ beta, [cs.Simplex(beta)]
    cs.solve(cp.Problem(cp.Minimize(risk), simplex))
    erm, root = beta.value, np.linalg.cholesky(Q)
    levels = np.geomspace(1e-3, 0.5, 10) * c.max()
    lassos = [nnls(root.T, np.linalg.solve(root, c - level))[0] for level in levels]
    yield "normalised lasso", [lasso / lasso.sum() for lasso in lassos]
    yield "plain minimiser", [erm]
    yield "threshold", [erm * (erm >= cut) / erm[erm >= cut].sum() for cut in erm[erm > 0]]
    adaptive = cs.weighted_l1(beta, np.divide(1, erm, out=np.full(c.size, np.inf), where=erm > 0))
    for name, penalty in [("weighted ℓ₁", adaptive), ("negative ℓ₂", cs.neg_l2(beta))]:
        yield name, cs.path(cp.Problem(cp.Minimize(risk + lam * penalty), simplex), lam).solutions


errors = {}
for _ in range(trials):
    truth = np.zeros(2 * places)
    truth[rng.choice(places, s, replace=False) + places * rng.integers(2, size=s)] = rng.dirichlet(
        np.full(s, 10)
    )
    c, c_held = (norm.pdf(draw(truth)[:, None], means, scales).mean(axis=0) for _ in range(2))
    for name, fits in candidates(c):
        best = min(fits, key=lambda b, held=c_held: b @ Q @ b - 2 * held @ b)
        errors.setdefault(name, []).append(np.linalg.norm(best - truth))
print({name: round(float(np.mean(own)), 4) for name, own in errors.items()})

# %%
# ``MixtureDensity`` needs no dictionary: it makes one from the samples, and maximises the
# likelihood with ``mixture_weights``.

samples, grid = draw(truth), np.linspace(0, means.max() + 5, 1000)
density = MixtureDensity().fit(samples)
left, right = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")[1]
left.boxplot(list(errors.values()), tick_labels=list(errors), orientation="horizontal")
left.set_xlabel(f"ℓ₂ error of the weights in {trials} trials")
right.fill_between(grid, norm.pdf(grid[:, None], means, scales) @ truth, color="0.8", label="truth")
right.plot(grid, np.exp(density.score_samples(grid)), label="MixtureDensity")
right.set_title(f"{np.count_nonzero(density.weights_)} of {density.weights_.size} components")
right.set(xlabel="x", ylabel="density")
right.legend()
plt.show()

# %%
# **Against the paper.** The ranking is the paper's: weighted ℓ₁ and negative ℓ₂ are best, then
# thresholding, then the plain minimiser, and the normalised lasso is last. Ours trails by less than
# the paper's does, and with ``--full`` it ties with the plain minimiser. Hard thresholding, which
# must be told s, is left out.
#
# **Exercise.** Fit the true dictionary by likelihood, with
# ``cs.mixture_weights(norm.logpdf(samples[:, None], means, scales), log=True)``.
# Is its error lower?
