r"""
From counts to a state
======================

An experiment measures each qubit along X, Y or Z, and counts bit strings. Every basis estimates
:math:`2^q` expectations :math:`\operatorname{tr}(P\rho)`, each with a variance of about one over
its shots. ``StateTomography`` returns the likeliest state of a rank that the counts support, and a
p-value for how well it explains them.
"""

from functools import reduce
from itertools import product

import matplotlib.pyplot as plt
import numpy as np

from cvxsimplex.estimators import StateTomography

ghz, flipped = np.zeros((2, 8))
ghz[[0, 7]], flipped[[0, 7]] = 0.5**0.5, [0.5**0.5, -(0.5**0.5)]
true_state = 0.9 * np.outer(ghz, ghz) + 0.1 * np.outer(flipped, flipped)

rng, counts = np.random.default_rng(1), {}
turns = {
    "X": np.array([[1, 1], [1, -1]]) / 2**0.5,
    "Y": np.array([[1, -1j], [1, 1j]]) / 2**0.5,
    "Z": np.eye(2),
}
for basis in product("XYZ", repeat=3):
    turn = reduce(np.kron, (turns[letter] for letter in basis))
    drawn = rng.multinomial(500, np.diag(turn @ true_state @ turn.conj().T).real.clip(0, 1))
    counts["".join(basis)] = {f"{k:03b}": int(n) for k, n in enumerate(drawn) if n}
print("XXX:", counts["XXX"])

# %%
# ``bit_order`` says where qubit 0 stands in an outcome. If the letters of a basis run the other
# way, pass ``basis_order`` too.

fit = StateTomography().fit_counts(counts, bit_order="big")
low, high = fit.bootstrap(ghz, resamples=100)
print(f"rank {fit.rank_}, purity {fit.purity_:.3f}, p-value {fit.p_value_:.2f}")
print(f"fidelity {fit.fidelity(ghz):.3f}, 95% interval {low:.3f} to {high:.3f} (truth 0.9)")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
figure.colorbar(left.imshow(fit.state_.real, cmap="RdBu_r", vmin=-0.5, vmax=0.5))
left.set(title="Real part of the state", xlabel="column", ylabel="row")
for shift, method in enumerate(["auto", "mle"]):
    state = StateTomography(method).fit_counts(counts, bit_order="big").state_
    right.bar(
        np.arange(1, 6) + 0.25 * (shift - 0.5),
        np.linalg.eigvalsh(state)[:-6:-1],
        0.25,
        label=method,
    )
right.set(
    yscale="log",
    ylim=(1e-4, 1.2),
    xlabel="place",
    ylabel="eigenvalue",
    title="The truth has 0.9 and 0.1",
)
right.legend()
plt.show()

# %%
# Any set of bases will do, down to one shot in each of many random ones. For the way from Qiskit
# Experiments' results, see :doc:`31_readout_errors`.
#
# **Exercise.** Keep only 12 of the 27 bases. Which ones can you not do without?
