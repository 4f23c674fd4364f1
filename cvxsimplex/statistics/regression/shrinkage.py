"""Shrinkage toward equal weights: argmin R + λ‖β − 1/p‖², which on the simplex is R + λ‖β‖²."""

from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.problem import Problem
from cvxsimplex.results.path import Path
from cvxsimplex.solvers.qp import hessian
from cvxsimplex.statistics.regression.paths import over_models
from cvxsimplex.statistics.regression.problem import Regression

_GRID = np.append(0.0, np.geomspace(1e-3, 1e2, 16))  # times the variance among the columns


def path(problem: Regression, sigma: float, values: Array | None) -> Path:
    def model_at(lam: float) -> Problem:
        return Problem(replace(problem.risk, ridge=lam), problem.domain)

    if values is None:
        variance = _variance_among_columns(problem)
        values = _GRID * (variance if variance > 0 else 1.0)
    return over_models(problem, model_at).trace(values)


def _variance_among_columns(problem: Regression) -> float:
    """The columns' mean square, less that of their mean. Both are read off the Hessian."""
    risk = problem.risk
    domain = problem.domain
    centre = domain.centre() / domain.total
    curvature_of_mean = centre @ (risk.gradient(centre) - risk.gradient(np.zeros(domain.dim)))
    return (hessian.diagonal(risk, domain.dim).mean() - curvature_of_mean) / 2


def generalised_errors(problem: Regression, path: Path) -> tuple[Array, Array]:
    """GCV = R / (1 − d / n)² (Golub, Heath and Wahba, 1979), and σ, at each λ.

    The degrees of freedom are d = Σ s / (s + λ), over the eigenvalues s of half the Hessian on
    the solution's face.
    """
    pairs = zip(path.solutions, path.values)
    degrees = np.array([_degrees_of_freedom(problem, point, lam) for point, lam in pairs])
    spare_share = np.maximum(1 - degrees / problem.n, 0.5 / problem.n)
    risks = np.maximum(problem.risks(list(path.solutions)), 0.0)
    errors = risks / spare_share**2
    interpolates = degrees > problem.n - 1
    if not interpolates.all():
        errors[interpolates] = np.inf
    return errors, np.sqrt(risks / spare_share)


def _degrees_of_freedom(problem: Regression, point: Array, lam: float) -> float:
    support = np.flatnonzero(point)
    if not lam:
        return support.size - 1
    gram = hessian.whole(problem.risk.restrict(support), support.size) / 2
    # Centring on both sides restricts it to the moves that keep the sum.
    gram = gram - gram.mean(axis=0)
    gram = gram - gram.mean(axis=1, keepdims=True)
    eigenvalues = np.linalg.eigvalsh(gram).clip(0)
    return float(np.sum(eigenvalues / (eigenvalues + lam)))
