"""Quantum states from Pauli counts or expectations.

A state is an m × m density matrix, with m = 2^qubits. `estimate.estimate` is the way in.
"""
