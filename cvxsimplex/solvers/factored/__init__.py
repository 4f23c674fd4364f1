"""Problems with the mixed atomic norm of `core.mixed_norm`, solved on the factors of B = UVᵀ."""
