r"""
Deconvolution with missing values
=================================

A bulk sample's expression is a mixture :math:`y = Sw` of the signatures of its cell types. Each
sample lacks other genes, and strong genes are noisier. ``simplex_lstsq`` takes a weight for every
entry, and a weight of zero skips a NaN. The samples are simulated.
"""

import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

rng = np.random.default_rng(0)
signatures = rng.lognormal(0, 1.2, (150, 6)) * rng.lognormal(0, 1, (150, 1))
truth = rng.dirichlet(np.full(6, 0.5), 200).T
bulk = signatures @ truth * rng.lognormal(0, 0.2, (150, 200))
bulk[rng.random(bulk.shape) < 0.2] = np.nan

is_seen = ~np.isnan(bulk)
precisions = signatures.mean(axis=1, keepdims=True) ** -2
proportions = {
    "gaps as zeros": cs.simplex_lstsq(signatures, np.nan_to_num(bulk)),
    "gaps skipped": cs.simplex_lstsq(signatures, bulk, sample_weight=is_seen),
    "and genes weighted": cs.simplex_lstsq(signatures, bulk, sample_weight=is_seen * precisions),
}

errors = [np.abs(found - truth).sum(axis=0) / 2 for found in proportions.values()]
ax = plt.subplots(figsize=(7, 3), layout="constrained")[1]
ax.boxplot(errors, tick_labels=list(proportions), orientation="horizontal")
ax.set(xlabel="share of cells given the wrong type, in 200 samples")
plt.show()
