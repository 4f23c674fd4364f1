r"""
Quickstart: a sparse ensemble
=============================

Which few of 24 regressors are worth keeping? With their out-of-fold predictions in the columns
of :math:`X`, the weights solve

.. math:: \min_{\beta \ge 0,\ \sum\beta = 1} \|X\beta - y\|^2 / n - \lambda \|\beta\|^2 .

The penalty is least at the simplex's vertices, so a larger :math:`\lambda` gives fewer members.
The data is scikit-learn's diabetes set.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

import cvxsimplex as cs

features, y = load_diabetes(return_X_y=True)
members = (
    {f"ridge {a}": Ridge(a) for a in (0.001, 0.01, 0.1, 1, 10)}
    | {f"lasso {a}": Lasso(a) for a in (0.03, 0.1, 0.3, 1)}
    | {f"{k} neighbours": KNeighborsRegressor(k) for k in (1, 3, 8, 20, 50)}
    | {f"tree {d}": DecisionTreeRegressor(max_depth=d, random_state=0) for d in (1, 2, 3, 5, 8)}
    | {f"SVR {c}": SVR(C=c) for c in (1, 10, 100, 300, 1000)}
)
X = np.column_stack([cross_val_predict(model, features, y) for model in members.values()])

# %%
# State the problem in CVXPY, and solve it without the penalty and with it. ``solve`` uses the
# concave-convex procedure (CCCP): it replaces the penalty by its tangent, solves, and repeats. The
# first solve on a machine also compiles the inner loops, which takes some seconds once.

beta, lam = cp.Variable(len(members)), cp.Parameter(nonneg=True, name="λ")
loss = cp.sum_squares(X @ beta - y) / len(y)
problem = cp.Problem(cp.Minimize(loss + lam * cs.neg_l2(beta)), [cs.Simplex(beta)])

for lam.value in (0.0, 100.0, 250.0):
    result = cs.solve(problem)
    kept = {name: round(float(weight), 2) for name, weight in zip(members, beta.value) if weight}
    print(f"λ = {lam.value:.0f}: mean squared error {loss.value:.0f} with {kept}")
print(result)

# %%
# The path shows every sparsity level, on a grid that comes from the data's own scale.

cs.path(problem, lam).plot(labels=list(members))
plt.savefig("path.png", dpi=120)
print("The plot of the path is in path.png.")

# %%
# **Exercise.** Replace the loss by ``cp.mean(cp.huber(X @ beta - y, 30))``. Which members does a
# robust loss keep?
