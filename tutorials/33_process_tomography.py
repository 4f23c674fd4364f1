r"""
Process and detector tomography
===============================

A process is a Choi matrix :math:`J \succeq 0` whose partial trace over the output is :math:`I`.
Preparing :math:`\rho` and measuring :math:`E` has the probability
:math:`\operatorname{tr}((\rho^\top \otimes E) J)`. A tuple of effects, one for each qubit in and
out, stands for all those products. The process here is a CNOT with a phase flip one time in ten.
"""

import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import cvxsimplex as cs

rng = np.random.default_rng(0)
six = np.array([[1, 0], [0, 1], [1, 1], [1, -1], [1, 1j], [1, -1j]])
six /= np.linalg.norm(six, axis=1, keepdims=True)
effects = (six.conj(), six.conj(), six, six)

cnot = np.eye(4)[[0, 1, 3, 2]]
kraus = np.array([0.9**0.5 * cnot, 0.1**0.5 * np.diag([1, 1, -1, -1]) @ cnot])
vectors = kraus.transpose(0, 2, 1).reshape(2, 16)
truth = vectors.T @ vectors
exact = cs.measurement_probabilities(truth, effects).value.clip(0, 1)

J = cp.Variable((16, 16), hermitian=True)
is_process = [J >> 0, cp.partial_trace(J, (4, 4), axis=1) == np.eye(4)]
p = cs.measurement_probabilities(J, effects)

errors = {}
for _ in range(5):
    y = rng.poisson(200 * exact) / 200
    squares = cp.sum_squares(p - y)
    models = {
        "least squares": (squares, is_process),
        "with neg_l2": (squares + 0.03 * cs.neg_l2(J), is_process),
        "with Rank(J, 2)": (squares, [*is_process, cs.Rank(J, 2)]),
        "likelihood": (cp.sum(cp.kl_div(y, p)), is_process),
    }
    for name, (objective, constraints) in models.items():
        cs.solve(cp.Problem(cp.Minimize(objective), constraints))
        errors.setdefault(name, []).append(np.linalg.norm(J.value - truth))

ax = plt.subplots(figsize=(7, 3), layout="constrained")[1]
for name, own in errors.items():
    ax.plot(own, [name] * len(own), "o")
ax.set(
    xlabel="Frobenius error of the Choi matrix, in five experiments", xlim=(0, None), ymargin=0.2
)
plt.show()

# %%
# The likelihood does best, since it knows that an outcome which never occurs is measured exactly.
#
# A detector is a process whose output is classical. Its effects are the diagonal blocks of the same
# matrix, and the same constraint makes them sum to :math:`I`.

click = np.array([[0.03, 0.05j], [-0.05j, 0.85]])
clicks = rng.binomial(10_000, cs.measurement_probabilities(click, six).value)
counts = np.column_stack([clicks, 10_000 - clicks]).ravel()

D = cp.Variable((4, 4), hermitian=True)
likelihood = counts @ cp.log(cs.measurement_probabilities(D, (six, np.eye(2))))
is_detector = [D >> 0, cp.partial_trace(D, (2, 2), axis=1) == np.eye(2)]
cs.solve(cp.Problem(cp.Maximize(likelihood), is_detector))
print("the effect of a click:", D.value[::2, ::2].round(3), sep="\n")
