"""Shrinkage toward equal weights: argmin R + λ‖β − 1/p‖², which on the simplex is R + λ‖β‖²."""

from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.results.path import Path
from cvxsimplex.solvers.qp import hessian
from cvxsimplex.statistics.regression import methods
from cvxsimplex.statistics.regression.problem import Regression

_GRID = np.append(0.0, np.geomspace(1e-3, 1e2, 16))  # times the variance among the columns


def path(problem: Regression, sigma: float, values: Array | None) -> Path:
    if values is None:
        risk, domain = problem.risk, problem.domain
        centre, origin = domain.centre() / domain.total, np.zeros(domain.dim)
        of_mean = centre @ (risk.gradient(centre) - risk.gradient(origin))
        variance = (hessian.diagonal(risk, domain.dim).mean() - of_mean) / 2
        values = _GRID * (variance if variance > 0 else 1.0)
    return methods.over_models(
        problem, lambda lam: replace(problem.model, loss=replace(problem.risk, ridge=lam))
    ).trace(values)


def generalised_errors(problem: Regression, path: Path) -> tuple[Array, Array]:
    """GCV = R / (1 − d / n)² (Golub, Heath and Wahba, 1979), and σ, at each λ.

    The degrees of freedom are d = Σ s / (s + λ), over the eigenvalues s of half the Hessian on
    the solution's face.
    """
    freedoms = np.array([_freedom(problem, x, lam) for x, lam in zip(path.solutions, path.values)])
    spare = np.maximum(1 - freedoms / problem.n, 0.5 / problem.n)
    risks = np.maximum(problem.risks(list(path.solutions)), 0.0)
    interpolates = freedoms > problem.n - 1
    errors = np.where(interpolates & ~interpolates.all(), np.inf, risks / spare**2)
    return errors, np.sqrt(risks / spare)


def _freedom(problem: Regression, point: Array, lam: float) -> float:
    support = np.flatnonzero(point)
    if not lam:
        return support.size - 1
    gram = hessian.whole(problem.risk.restrict(support), support.size) / 2
    gram = gram - gram.mean(axis=0)
    eigenvalues = np.linalg.eigvalsh(gram - gram.mean(axis=1, keepdims=True)).clip(0)
    return float(np.sum(eigenvalues / (eigenvalues + lam)))
