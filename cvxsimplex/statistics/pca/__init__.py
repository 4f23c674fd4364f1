"""Sparse principal components: the covariance of the data, and how many nonzeros to keep."""
