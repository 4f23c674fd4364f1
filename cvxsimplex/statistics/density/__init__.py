"""Densities as mixtures of Gaussians.

Samples are the rows of an (n, d) array, and their shares are weights that sum to one.
`fitting.fit_density` is the way in.
"""
