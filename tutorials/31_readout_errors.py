r"""
Readout errors, from Qiskit Experiments
=======================================

A qubit in state 1 is sometimes read as 0. With the chances :math:`C` of each outcome given the true
one, the counts follow :math:`C^\top p`, and ``readout=`` puts that into the likelihood. The results
here come from Qiskit Experiments on a simulator, and need the ``peers`` extra.
"""

import matplotlib.pyplot as plt
import numpy as np
from qiskit import QuantumCircuit, transpile
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator, noise
from qiskit_experiments import library

from cvxsimplex.estimators import StateTomography

circuit = QuantumCircuit(2)
circuit.ry(1.0, 0)
circuit.cx(0, 1)
circuit.h(1)

faults = noise.NoiseModel()
faults.add_readout_error([[0.99, 0.01], [0.04, 0.96]], [0])
faults.add_readout_error([[0.97, 0.03], [0.12, 0.88]], [1])
backend = AerSimulator(noise_model=faults)


def results(experiment, shots):
    """A seed for each circuit, so that this page repeats and the circuits stay independent."""
    for seed, own in enumerate(transpile(experiment.circuits(), backend)):
        run = backend.run(own, shots=shots, seed_simulator=1_000_003 * (seed + shots))
        yield {"metadata": own.metadata, "counts": run.result().get_counts()}


# %%
# These records have the form of ``experiment_data.data()``. Tomography stores each circuit's bases
# as ``m_idx``, with qubit 0 first, and a calibration stores the prepared bits as ``state_label``.

counts = {
    "".join("ZXY"[i] for i in reversed(datum["metadata"]["m_idx"])): datum["counts"]
    for datum in results(library.StateTomography(circuit), 2000)
}
calibration = np.zeros((4, 4))
for datum in results(library.CorrelatedReadoutError([0, 1]), 5000):
    for outcome, count in datum["counts"].items():
        calibration[int(datum["metadata"]["state_label"], 2), int(outcome, 2)] = count

target = Statevector(circuit).data
ax = plt.subplots(figsize=(7, 2.5), layout="constrained")[1]
for name, readout in {"as read": None, "with the calibration": calibration}.items():
    fit = StateTomography().fit_counts(counts, bit_order="little", readout=readout)
    print(f"{name}: fidelity {fit.fidelity(target):.3f}, p-value {fit.p_value_:.2g}")
    ax.plot(fit.bootstrap(target, resamples=50), [name] * 2, "C0|-")
    ax.plot(fit.fidelity(target), name, "C0o")
ax.set(xlabel="fidelity, with its 95% interval (the truth is 1)", ymargin=0.4)
plt.show()

# %%
# For many qubits, pass one 2×2 array for each, in the order of an outcome's characters. From the
# mitigator of a ``LocalReadoutError`` experiment, that is::
#
#     readout = [mitigator.assignment_matrix([q]).T for q in reversed(range(n_qubits))]
