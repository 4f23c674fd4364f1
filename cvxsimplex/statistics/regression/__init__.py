"""Least squares on the simplex or the spectraplex: sparse methods, and the choice among their fits.

The methods come from Li, Rangapuram and Slawski, "Methods for sparse and low-rank recovery under
simplex constraints". Equation numbers in this package are those of that paper.

Throughout, R is the mean squared residual of n observations, β̂ is its minimiser over the domain,
and σ is the noise's standard deviation. The size of a point is its number of nonzeros, or its rank.
`fitting.FitSettings.fit` is the way in.
"""
