"""Problems with the mixed atomic norm, solved on factors."""
