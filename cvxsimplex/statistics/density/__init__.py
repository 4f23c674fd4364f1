"""Densities as mixtures of Gaussians."""
