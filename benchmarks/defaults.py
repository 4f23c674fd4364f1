"""`SimplexRegression()` against plain least squares, on families that it was not tuned on."""

import warnings

import numpy as np
from harness import load, study
from regression_families import Family, random_families

import cvxsimplex as cs
from cvxsimplex.estimators import SimplexRegression

NAMED = [
    Family("independent", "dense", 25, 100, 0.2),
    Family("common factor", "five uneven", 60, 30, 0.2),
    Family("independent", "three", 60, 30, 1.5),
    Family("independent", "five uneven", 12, 30, 0.05),
]
SIZES = [(12, 30), (25, 100), (35, 12), (60, 30), (100, 60), (90, 250)]
NOISES = [0.02, 0.05, 0.2, 0.6]
FAMILIES, TRIALS, PANELS = 36, 100, 12


def fits(X, y):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cs.ModelWarning)
        default, shrunk = (SimplexRegression(own).fit(X, y).coef_ for own in ("auto", "shrunk"))
    return default, shrunk, cs.simplex_lstsq(X, y)


def summary(title, risks):
    """`risks` holds, by name, the mean risk of the default, of shrinkage and of least squares."""
    table = np.array(list(risks.values()))
    default, shrunk = (table[:, :2] / table[:, 2:]).T
    for name, own, other in zip(risks, default, shrunk):
        print(f"    {name}: {own:.2f}×, shrunk {other:.2f}×")
    return (
        f"`SimplexRegression` on {title}: {default.min():.2f}× to {default.max():.2f}× the mean "
        f'risk of least squares; with `"shrunk"`, {shrunk.min():.2f}× to '
        f"{shrunk.max():.2f}×"
    )


@study
def families(rng):
    risks = {}
    for family in [*NAMED, *random_families(FAMILIES, rng, SIZES, NOISES)]:
        trials = (family.draw(rng) for _ in range(TRIALS))
        risks[str(family)] = np.mean([list(map(risk, fits(X, y))) for X, y, risk in trials], axis=0)
    yield summary(f"{len(risks)} families of truth and design, {TRIALS} trials each", risks)


def placebo_errors(panel, n_fitted):
    """Each untreated unit in turn is fitted by the others, and predicted in the later years."""
    errors = []
    for unit, y in enumerate(panel.T):
        X = np.delete(panel, unit, axis=1)
        gaps = np.array(fits(X[:n_fitted], y[:n_fitted])) @ X[n_fitted:].T - y[n_fitted:]
        errors.append(np.mean(gaps**2, axis=1))
    return np.mean(errors, axis=0)


def simulated_panel(rng, years, units):
    trends = np.cumsum(rng.standard_normal((years, 3)), axis=0)
    return trends @ rng.dirichlet(np.ones(3), units).T + 0.5 * rng.standard_normal((years, units))


@study
def placebos(rng):
    risks = {}
    for name in ("california_prop99", "basque"):
        own = load(name)
        risks[name] = placebo_errors(
            own["donors"], np.sum(own["years"] < own["first_treated_year"])
        )
    for years, units in [(15, 30), (40, 20)]:
        panels = (simulated_panel(rng, years + 10, units) for _ in range(PANELS))
        risks[f"{years}×{units}"] = np.mean([placebo_errors(own, years) for own in panels], axis=0)
    yield summary("placebo panels, two real and two simulated", risks)
