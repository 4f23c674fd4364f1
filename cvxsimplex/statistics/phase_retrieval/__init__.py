"""A sparse real β from intensities y ≈ (Xβ)², up to its sign."""
