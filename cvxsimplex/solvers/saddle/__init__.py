"""An interior-point method for piecewise quadratic losses, ending in an exact solve."""
