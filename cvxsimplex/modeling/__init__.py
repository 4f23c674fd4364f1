"""The CVXPY side: sets, atoms, the recogniser, the conic step and write-back."""
