r"""
Projectors, qudits and homodyne samples
=======================================

``fit_measurements`` takes any effects :math:`E_i`, in any dimension. Count :math:`i` is Poisson
with a mean in proportion to its exposure times :math:`\operatorname{tr}(E_i \rho)`. First, a qutrit
passes 20 simulated projectors, each for its own time.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import eval_hermite, factorial

from cvxsimplex.estimators import StateTomography

rng = np.random.default_rng(0)
qutrit = np.array([1, 1j, -1]) / np.sqrt(3)
kets = rng.standard_normal((20, 3)) + 1j * rng.standard_normal((20, 3))
kets /= np.linalg.norm(kets, axis=1, keepdims=True)
seconds = rng.uniform(1, 3, 20)
counts = rng.poisson(500 * seconds * np.abs(kets.conj() @ qutrit) ** 2)

fit = StateTomography().fit_measurements(kets, counts, exposure=seconds)
print(f"rank {fit.rank_}, fidelity {fit.fidelity(qutrit):.4f}, p-value {fit.p_value_:.2f}")

# %%
# In homodyne detection each sample is its own effect, the ket of a quadrature :math:`x` at a phase
# :math:`\theta`, with :math:`\langle n | x, \theta \rangle = e^{in\theta} \psi_n(x)`. There
# are no counts. The light is an even cat state, in ten photon numbers.

numbers = np.arange(10)
cat = (numbers % 2 == 0) * 1.3**numbers / np.sqrt(factorial(numbers))
cat /= np.linalg.norm(cat)


def quadrature_kets(x, phase):
    waves = eval_hermite(numbers, x[:, None]) * np.exp(-(x[:, None] ** 2) / 2)
    return (
        waves / np.sqrt(2.0**numbers * factorial(numbers)) * np.exp(1j * phase[:, None] * numbers)
    )


x, phase = rng.uniform([-5, 0], [5, np.pi], (30_000, 2)).T
density = np.abs(quadrature_kets(x, phase).conj() @ cat) ** 2
is_seen = rng.random(x.size) * density.max() < density
x, phase = x[is_seen], phase[is_seen]

fit = StateTomography().fit_measurements(quadrature_kets(x, phase), None)

left, right = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")[1]
left.plot(phase, x, ",")
left.set(xlabel="phase", ylabel="quadrature", title=f"{x.size} samples")
right.bar(numbers, cat**2, color="0.85", label="truth")
right.plot(fit.state_.diagonal().real, "o", label="estimate")
right.set(xlabel="photons", ylabel="probability", title=f"Fidelity {fit.fidelity(cat):.3f}")
right.legend()
plt.show()
