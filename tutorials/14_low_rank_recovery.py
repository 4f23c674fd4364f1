r"""
Low-rank states from few measurements
=====================================

The spectraplex :math:`\{B \succeq 0,\ \operatorname{tr} B = 1\}` is the simplex applied to
eigenvalues. The nuclear norm is constant on it, and :math:`-\|B\|_F^2` prefers low rank. This is
experiment S1.5 of the simplex paper, where a state of rank r has :math:`d = mr - r(r-1)/2` degrees
of freedom; ``--full`` runs it at m = 128.
"""

import sys
from itertools import product

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs
from cvxsimplex.estimators import StateTomography

n_qubits, trials = (7, 10) if "--full" in sys.argv else (5, 3)
m, rng = 2**n_qubits, np.random.default_rng(0)
all_labels, d = ["".join(letters) for letters in product("IXYZ", repeat=n_qubits)], 2 * m - 1


def experiment(n, noise):
    root = rng.standard_normal((m, 2))
    state, labels = root @ root.T / np.sum(root**2), rng.choice(all_labels, int(n), replace=False)
    return (
        state,
        labels,
        cs.pauli_expectations(state, labels).value + noise * rng.standard_normal(int(n)),
    )


# %%
# Without noise, compare any state that fits with the one of largest Frobenius norm.

ax = plt.subplots(figsize=(6, 3.5), layout="constrained")[1]
B = cp.Variable((m, m), hermitian=True)
for multiple in np.repeat([2.5, 3, 3.5, 6], trials):
    state, labels, y = experiment(multiple * d, 0.0)
    fits = [cs.Spectraplex(B), cs.pauli_expectations(B, labels) == y]
    for marker, objective in [("C0s", 0), ("C1.", cs.neg_l2(B))]:
        cs.solve(cp.Problem(cp.Minimize(objective), fits))
        ax.semilogy(multiple, np.linalg.norm(B.value - state), marker)
ax.set(xlabel="measurements / d", ylabel="Frobenius error", title="No noise")
ax.legend(["any feasible state", "largest norm"])
plt.show()

# %%
# With noise, each method proposes ranks, and a criterion that counts free parameters chooses.

methods, errors = ["normalized_l1", "erm", "threshold", "weighted_l1", "neg_l2", "auto"], []
for _ in range(trials):
    state, labels, y = experiment(4 * d * np.log(m / 2), 0.1)
    fits = [StateTomography(name, refit=name == "auto").fit(labels, y) for name in methods]
    errors.append([np.linalg.norm(fit.state_ - state) for fit in fits])
print("ranks in the last trial:", {name: fit.rank_ for name, fit in zip(methods, fits)})
ax = plt.subplots(figsize=(6, 3.5), layout="constrained")[1]
ax.plot(np.transpose(errors), methods, "C0o")
ax.set(xlabel=f"Frobenius error in {trials} trials", title="σ = 0.1; only auto is refitted")
plt.show()

# %%
# **Against the paper.** Its criterion has a constant tuned to m = 128 and needs σ; ours works at
# any size and estimates σ. Its refit changes only eigenvalues; ours turns the eigenvectors too. Its
# states need dividing by their trace.
#
# **Exercise.** Declare the noisy problem with ``cs.Rank(B, 2)``, and compare it with ``"auto"``.
