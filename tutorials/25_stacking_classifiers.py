r"""
Stacking for classification
===========================

A mixture of classifiers gives row :math:`i`'s true class the probability :math:`(Lw)_i`, where
column :math:`j` of :math:`L` holds what member :math:`j` gave it out of fold. The weights of least
log loss maximise :math:`\sum_i \log (Lw)_i`, for any number of classes. The data is scikit-learn's
handwritten digits.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import cvxsimplex as cs

features, classes = load_digits(return_X_y=True)
members = {
    "logistic": LogisticRegression(C=0.01, max_iter=2000),
    "discriminant": LinearDiscriminantAnalysis(),
    "naive Bayes": GaussianNB(var_smoothing=0.05),
    "3 neighbours": KNeighborsClassifier(3),
    "15 neighbours": KNeighborsClassifier(15),
    "tree": DecisionTreeClassifier(min_samples_leaf=10, random_state=0),
}
L = np.column_stack(
    [
        cross_val_predict(model, features, classes, method="predict_proba")[
            np.arange(classes.size), classes
        ]
        for model in members.values()
    ]
)
print(dict(zip(members, cs.mixture_weights(L).round(3).tolist())))

# %%
# Declared in CVXPY, the same loss takes a limit on the number of members. Each stack is scored on
# rows that did not choose its weights, and probabilities under 1e-4 count as 1e-4.

w, k = cp.Variable(len(members)), cp.Parameter(name="members")
L, losses = L.clip(1e-4), []
for train, test in KFold(10, shuffle=True, random_state=0).split(L):
    log_loss = -cp.mean(cp.log(L[train] @ w))
    problem = cp.Problem(cp.Minimize(log_loss), [cs.Simplex(w), cs.Cardinality(w, k)])
    losses.append(-np.log(L[test] @ cs.path(problem, k, [1, 2, 3, 6]).solutions.T).mean(axis=0))

ax = plt.subplots(figsize=(6, 3.5), layout="constrained")[1]
ax.boxplot(np.array(losses), tick_labels=[1, 2, 3, 6])
ax.set(xlabel="most members allowed", ylabel="held-out log loss in 10 folds")
plt.show()
