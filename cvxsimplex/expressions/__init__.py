"""Reading, evaluating and differentiating CVXPY's trees. It knows no route."""
