r"""
Regression without tuning
=========================

With noise, each method proposes supports, and the risk inflation criterion (RIC)

.. math::

   \mathrm{RIC}(S) = \min_{\beta \in \Delta_S} \|y - X\beta\|^2 / n + 2\sigma^2 |S| \log(p) / n

chooses among them. ``SimplexRegression`` does that, estimates :math:`\sigma`, and refits. The
method ``"erm"`` is empirical risk minimisation: least squares on the simplex, unpenalised. This is
experiment S1.2 of the simplex paper; ``--full`` runs it at p = 500 and s = 20.
"""

import sys

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs
from cvxsimplex.estimators import SimplexRegression

p, s, n, trials = (500, 20, 300, 50) if "--full" in sys.argv else (100, 8, 100, 8)
rng = np.random.default_rng(0)
fitters = {
    m: SimplexRegression(m)
    for m in ("erm", "threshold", "weighted_l1", "neg_l2", "dantzig", "auto")
}
fitters["neg_l2, no refit"] = SimplexRegression("neg_l2", refit=False)
fitters["normalized_l1, no refit"] = SimplexRegression("normalized_l1", refit=False)
fitters["iht, told s"] = SimplexRegression("iht", max_nonzeros=s)

errors = {name: [] for name in [*fitters, "oracle"]}
for _ in range(trials):
    floor = 1.7 / s * np.sqrt(2 * np.log(p) / n)
    truth = np.append(floor + (1 - s * floor) * rng.dirichlet(np.ones(s)), np.zeros(p - s))
    X = rng.standard_normal((n, p))
    y = X @ truth + rng.standard_normal(n) / s
    for name, fitter in fitters.items():
        errors[name].append(np.linalg.norm(fitter.fit(X, y).coef_ - truth))
    errors["oracle"].append(np.linalg.norm(cs.simplex_lstsq(X[:, :s], y) - truth[:s]))

names = sorted(errors, key=lambda name: -np.mean(errors[name]))
ax = plt.subplots(layout="constrained")[1]
ax.boxplot([errors[name] for name in names], tick_labels=names, orientation="horizontal")
ax.set(xlabel=f"ℓ₂ error in {trials} trials", title=f"p = {p}, s = {s}, n = {n}, σ unknown")
plt.show()

# %%
# The same choices are open to a problem that you declare yourself. They refit and score that very
# problem, without its penalty, so you can add an intercept, caps or another loss.


def build(X, y):
    beta, lam = cp.Variable(p), cp.Parameter(nonneg=True, name="λ")
    objective = cp.sum_squares(X @ beta - y) / len(y) + lam * cs.neg_l2(beta)
    return cp.Problem(cp.Minimize(objective), [cs.Simplex(beta)]), lam


train = X[20:], y[20:]
for name, choice in {
    "RIC": cs.select(cs.path(*build(X, y)), X, y),
    "hold-out": cs.select(cs.path(*build(*train)), *train, holdout=(X[:20], y[:20])),
    "cross-validation": cs.cross_validate(build, X, y),
}.items():
    print(f"{name}: λ = {choice.value:.3g}, {np.count_nonzero(choice.solution)} nonzeros of {s}")
choice.plot().set(title="Cross-validation")
plt.show()

# %%
# **Against the paper.** The paper knows σ, and we estimate it. We also refit every method, and the
# refit matters more than the method: the penalty finds the support but distorts the weights. The
# paper's RIC refits without constraints; ours keeps the simplex.
#
# **Exercise.** Make the truth dense. Which fit does ``"auto"`` return then?
