"""A sparse β from intensities y ≈ |Xβ|², up to its sign or phase."""
