"""Choosing among fits: criteria, cross-validation, densities and tomography."""
