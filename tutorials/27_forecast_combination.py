r"""
Forecast combination
====================

Forecasts of one series are strongly correlated, so weights fitted freely are noisy. Keeping them on
the simplex helps, and so may shrinking them toward the plain average. Here nine rules forecast next
month's absolute return for each of Matplotlib's six sample stocks. The weights come from the first
half of the months, with an intercept for a common bias.
"""

import matplotlib.pyplot as plt
import pandas as pd
import prices
from sklearn.linear_model import LinearRegression
from sklearn.metrics import mean_squared_error

from cvxsimplex.estimators import SimplexRegression

combinations = {
    "free least squares": LinearRegression(),
    "simplex": SimplexRegression("erm", fit_intercept=True),
    "simplex, shrunk": SimplexRegression("shrunk", fit_intercept=True),
}
ratios = {name: [] for name in combinations}
for _, sizes in prices.sample_returns().abs().items():
    past = sizes.shift()
    rules = {f"mean of {n}": past.rolling(n).mean() for n in (1, 3, 6, 12, 24)}
    rules |= {f"half-life {n}": past.ewm(halflife=n).mean() for n in (2, 6, 18)}
    X = pd.DataFrame(rules | {"median of 12": past.rolling(12).median()}).dropna()
    early, late = X.iloc[: len(X) // 2], X.iloc[len(X) // 2 :]
    of_average = mean_squared_error(sizes[late.index], late.mean(axis=1))
    for name, model in combinations.items():
        forecast = model.fit(early, sizes[early.index]).predict(late)
        ratios[name].append(mean_squared_error(sizes[late.index], forecast) / of_average)

ax = plt.subplots(figsize=(7, 3), layout="constrained")[1]
for name, own in ratios.items():
    ax.plot(own, [name] * len(own), "o")
ax.axvline(1, color="k", linestyle=":")
ax.set(xlabel="later squared error over the plain average's, for each stock", ymargin=0.2)
plt.show()

# %%
# The plain average is hard to beat, as it often is. To weigh recent months more, pass
# ``sample_weight``; to choose by later errors, pass ``cv=TimeSeriesSplit()``.
