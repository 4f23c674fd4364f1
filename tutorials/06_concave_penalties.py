r"""
Three concave penalties
=======================

Any concave term can be added as it is written. CCCP replaces it by its tangent at the current
point, and solves what is left. The penalties differ in that tangent's slope near zero:
:math:`-2\beta_j` for the negative ℓ₂, :math:`-\log\beta_j - 1` for the entropy, and
:math:`1/(\beta_j + \epsilon)` for the logarithm. A steep slope removes small weights while
hardly touching large ones.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

rng = np.random.default_rng(0)
truth = np.append([0.3, 0.25, 0.2, 0.1, 0.08, 0.07], np.zeros(114))
beta, lam = cp.Variable(120), cp.Parameter(nonneg=True)
penalties = {
    "negative ℓ₂": cs.neg_l2(beta),
    "entropy": cp.sum(cp.entr(beta)),
    "logarithm": cp.sum(cp.log(beta + 0.01)),
}

for _ in range(4):
    X = rng.standard_normal((60, 120))
    y = X @ truth + 0.08 * rng.standard_normal(60)
    loss = cp.sum_squares(X @ beta - y) / 60
    for number, penalty in enumerate(penalties.values()):
        path = cs.path(cp.Problem(cp.Minimize(loss + lam * penalty), [cs.Simplex(beta)]), lam)
        errors = np.linalg.norm(path.solutions - truth, axis=1)
        plt.semilogy(path.sizes, errors, f"C{number}.-", linewidth=0.7, markersize=3)
plt.legend(list(penalties), title="four data sets each")
plt.axvline(6, color="k", linestyle=":")
plt.gca().set(xlabel="nonzeros (the truth has 6)", ylabel="ℓ₂ error, without a refit")
plt.show()

# %%
# All three take the native route, because only the linear term changes between steps. The negative
# ℓ₂ has no second parameter and carries over to matrices, but it needs a refit afterwards.
#
# **Exercise.** Add ``cp.sum(cp.sqrt(beta))``, and ``cs.inv_l2(beta)``.
