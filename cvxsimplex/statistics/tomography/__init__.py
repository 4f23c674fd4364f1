"""Quantum states from Pauli counts or expectations."""
