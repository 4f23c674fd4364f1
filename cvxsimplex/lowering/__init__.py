"""From a CVXPY model to a `Problem`, or a reason why not."""
