"""From data to one estimate: a method's path, a choice along it, and a refit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import onto_simplex
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.solution import Solution
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection
from cvxsimplex.statistics.cross_validation import held_out_scores, mean_over_folds
from cvxsimplex.statistics.regression import criteria as selection
from cvxsimplex.statistics.regression import methods, shrinkage
from cvxsimplex.statistics.regression.evidence import is_trustworthy
from cvxsimplex.statistics.regression.problem import Regression

Fold = Callable[[], tuple[Regression, Regression]]


def pool(problem: Regression, sigma: float, values: Array | None) -> Path:
    """For each size, the least-risk refit of all that the good methods propose up to that size."""
    fits = _by_support(problem) if problem.refit_keeps_frame else _by_rank(problem)
    sizes = np.array([problem.domain.size(x) for x in fits])
    risks = problem.risks(fits)

    def best_within(size: float, _: object) -> Solution:
        best = np.where(sizes <= max(size, sizes.min()), risks, np.inf).argmin()
        return Solution(fits[best], risks[best])

    values = np.unique(sizes).astype(float) if values is None else values
    return methods.family(problem, best_within, "size").trace(values)


def _by_support(problem: Regression) -> list[Array]:
    paths = [
        methods.threshold(problem, 0.0, None),
        methods.weighted_l1(problem, 0.0, None, count=10),
        methods.neg_l2(problem, 0.0, (problem.curvature or 1.0) * np.geomspace(0.01, 0.5, 6)),
    ]
    if problem.interpolates:
        paths.append(methods.dantzig(problem, 0.0, np.zeros(1)))
    proposals = {problem.key(x): x for path in paths for x in path.solutions[path.sizes > 0]}
    return problem.refit(list(proposals.values()))


def _by_rank(problem: Any) -> list[Array]:
    """A matrix's refit depends on little but its rank, so thresholding alone proposes them all.

    Ranks are tried from the last eigenvalue that is far above the noise, until one gains less
    than it costs. Lower ranks are only truncated.
    """
    weights, frame = problem.domain.factor(problem.erm)
    top, floor = problem.domain.size(problem.erm), selection.first_sigma(problem) ** 2 / problem.n
    costs = np.diff([problem.price(size) for size in range(top + 1)])
    clear = max(1, np.count_nonzero(problem.curvature * weights[:top] ** 2 > 4 * costs * floor))
    clear = 1 if problem.risk.value(problem.erm) <= 1e3 * problem.rounding else clear
    fits, risk, rank = [], np.inf, 0
    if clear > 1:
        for size in methods.size_grid(clear - 1, 8, 0.25):
            kept = onto_simplex(weights, problem.domain.total, size)
            fits.append(problem.domain.compose(kept, frame))
    for size in clear - 1 + methods.size_grid(top - clear + 1, 8, 0.25)[:-1]:
        fit = problem.refit_rank(problem.erm, size, max_steps=20)
        before, left = risk, problem.n - problem.domain.degrees_of_freedom(size)
        risk = problem.risk.value(fit)
        unit = np.fmin(risk / max(left, 1), floor)
        if before - risk < 0.7 * unit * (problem.price(size) - problem.price(rank)):
            fits.append(fit)
            break
        fits.append(problem.refit_rank(fit, size))
        risk, rank = problem.risk.value(fits[-1]), size
        if risk <= problem.rounding or left <= 0:
            break
    return [*fits, problem.erm]


@dataclass(frozen=True)
class FitSettings:
    """How to fit; see `SimplexRegression` for the meanings."""

    method: str = "auto"
    max_size: int | None = None
    sigma: float | None = None
    values: Array | None = None
    refit: bool = True

    def path(self, problem: Regression, values: Array | None) -> Path:
        sigma = self.sigma
        if sigma is None and values is None and self.method in ("dantzig", "normalized_l1"):
            sigma = FitSettings().fit(problem).sigma
        method = {"auto": pool, "shrunk": shrinkage.path, **methods.METHODS}[self.method]
        return method(problem, sigma or 0.0, values)

    def fit(
        self, problem: Regression, folds: Sequence[Fold] = (), n_jobs: int | None = 1
    ) -> Selection:
        if self.max_size is not None and self.method in ("auto", "iht") and self.values is None:
            return self._fit_within_limit(problem, self.max_size)
        if self.method == "shrunk":
            return replace(self, refit=False)._fit_shrunk(problem, folds, n_jobs)
        choice = self.choose(problem, folds, n_jobs)
        is_open = self.method == "auto" and not folds and self.values is None
        if not is_open or is_trustworthy(problem, choice, self.sigma is None):
            return choice
        sigma = selection.residual_sigma(problem) if self.sigma is None else self.sigma
        plain = selection.chosen(choice.path, choice.path.objectives, None, sigma)
        return replace(plain, scores=choice.scores)

    def choose(
        self, problem: Regression, folds: Sequence[Fold] = (), n_jobs: int | None = 1
    ) -> Selection:
        """The best of the path by the criterion, or on the folds."""
        path = self.path(problem, self.values)
        if not path.sizes.any():
            raise InputError("The Dantzig set is empty for every lam given; raise lam.")
        fits, risks = list(path.solutions), path.objectives
        if self.method != "auto":
            fits = selection.refits(problem, path)
            risks = problem.risks(fits)
        sigma = selection.estimate_sigma(problem, fits, risks, path.sizes, self.sigma)
        scores = selection.criterion(problem, risks, path.sizes, sigma)
        allowed = (path.sizes > 0) & (path.sizes <= (self.max_size or np.inf))
        if not allowed.any():
            raise InputError(
                f"method={self.method!r} gives nothing of size {self.max_size} or less; "
                "use method='auto' or 'iht' with that limit."
            )
        if folds:
            scores = self._held_out(path, folds, n_jobs)
        return selection.chosen(
            path, np.where(allowed, scores, np.inf), fits if self.refit else None, sigma
        )

    def _fit_shrunk(
        self, problem: Regression, folds: Sequence[Fold], n_jobs: int | None
    ) -> Selection:
        if self.max_size is not None:
            raise InputError("method='shrunk' spreads the weights, so it takes no max_nonzeros.")
        path = self.path(problem, self.values)
        gcv, sigmas = shrinkage.generalised_errors(problem, path)
        choice = selection.chosen(path, self._held_out(path, folds, n_jobs) if folds else gcv, None)
        return replace(choice, sigma=sigmas[choice.index] if self.sigma is None else self.sigma)

    def _held_out(self, path: Path, folds: Sequence[Fold], n_jobs: int | None) -> Array:
        score_fold = partial(self._score_fold, path.values)
        return held_out_scores(score_fold, folds, n_jobs, mean_over_folds)

    def _score_fold(self, values: Array, fold: Fold) -> Array:
        train, test = fold()
        return selection.held_out_risks(train, test, self.path(train, values), self.refit)

    def _fit_within_limit(self, problem: Regression, size: int) -> Selection:
        def search(size: float, _: object) -> Array:
            return problem.best_within(int(size))

        values = np.array([float(min(size, problem.domain.dim))])
        if self.method == "iht":
            path = methods.iht(problem, 0.0, values)
        else:
            path = methods.family(problem, search, "size").trace(values)
        return selection.by_criterion(
            problem, path, self.sigma, self.refit and self.method == "iht"
        )
