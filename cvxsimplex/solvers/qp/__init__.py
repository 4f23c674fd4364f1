"""The compiled active-set method for quadratic programmes on the simplex."""
