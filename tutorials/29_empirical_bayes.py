r"""
Empirical Bayes
===============

Many effects :math:`\theta_i` are each seen once, as :math:`z_i \sim N(\theta_i, s_i^2)`. Their
prior is estimated as weights on a grid :math:`\mu_j`, by maximising
:math:`\sum_i \log \sum_j w_j\, \varphi(z_i; \mu_j, s_i)`. Few weights are positive, with no
penalty. The posterior means then shrink each estimate by as much as the data supports.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm, sem

import cvxsimplex as cs

rng = np.random.default_rng(0)
effects = np.where(rng.random(5000) < 0.85, 0.0, rng.normal(3, 0.5, 5000))
errors = rng.uniform(0.7, 1.3, 5000)
z = rng.normal(effects, errors)

grid = np.linspace(z.min(), z.max(), 300)
likelihoods = norm.pdf(z[:, None], grid, errors[:, None])
prior = cs.mixture_weights(likelihoods)
posterior_means = likelihoods @ (prior * grid) / (likelihoods @ prior)

for name, estimates in [("raw", z), ("posterior means", posterior_means)]:
    squares = (estimates - effects) ** 2
    print(f"{name}: mean squared error {squares.mean():.2f} ± {sem(squares):.2f}")

left, right = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")[1]
left.stem(grid[prior > 0], prior[prior > 0], basefmt=" ")
left.set(xlabel="effect", ylabel="prior weight", title=f"{np.count_nonzero(prior)} of 300 points")
points = right.scatter(z, posterior_means, s=2, c=errors)
plt.colorbar(points, label="standard error")
right.set(xlabel="raw estimate", ylabel="posterior mean")
plt.show()
