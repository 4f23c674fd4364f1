"""From data to one estimate: a method's path, a choice along it, and a refit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.options import Options
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection
from cvxsimplex.statistics.cross_validation import held_out_scores, mean_over_folds
from cvxsimplex.statistics.regression import criteria, methods, pooling, shrinkage
from cvxsimplex.statistics.regression.evidence import is_trustworthy
from cvxsimplex.statistics.regression.paths import over_points
from cvxsimplex.statistics.regression.problem import Regression

# Builds the training and the test problem when called, so that only a worker holds their data.
Fold: TypeAlias = Callable[[], tuple[Regression, Regression]]

ALL_METHODS: dict[str, methods.Method] = {
    "auto": pooling.path,
    "shrunk": shrinkage.path,
    **methods.METHODS,
}
_GRID_NEEDS_SIGMA = ("dantzig", "normalized_l1")
_TAKES_A_SIZE = ("auto", "iht")


@dataclass(frozen=True)
class FitSettings:
    """How to fit; see `SimplexRegression` for the meanings. `values` are its `lam`."""

    method: str = "auto"
    max_size: int | None = None
    sigma: float | None = None
    values: Array | None = None
    refit: bool = True

    def fit(self, problem: Regression, folds: Sequence[Fold] = ()) -> Selection:
        """Choose by held-out risk on the `folds` or, without any, by the criterion."""
        has_default_grid = self.values is None
        if self.max_size is not None and self.method in _TAKES_A_SIZE and has_default_grid:
            return self._fit_within_limit(problem, self.max_size)
        if self.method == "shrunk":
            return replace(self, refit=False)._fit_shrunk(problem, folds)
        choice = self.choose(problem, folds)
        needs_evidence = self.method == "auto" and has_default_grid and not folds
        if needs_evidence and not is_trustworthy(problem, choice, self.sigma is None):
            return self._minimiser_in_place_of(choice, problem)
        return choice

    def choose(self, problem: Regression, folds: Sequence[Fold] = ()) -> Selection:
        """The best of the path by the criterion, or on the folds."""
        path = self._path(problem, self.values)
        if not path.sizes.any():
            raise InputError("The Dantzig set is empty for every lam given; raise lam.")
        if self.method == "auto":  # its solutions are refits already
            fits = list(path.solutions)
            risks = path.objectives
        else:
            fits = criteria.refits(problem, path)
            risks = problem.risks(fits)
        sigma = criteria.estimate_sigma(problem, fits, risks, path.sizes, self.sigma)
        is_allowed = (path.sizes > 0) & (path.sizes <= (self.max_size or np.inf))
        if not is_allowed.any():
            raise InputError(
                f"method={self.method!r} gives nothing of size {self.max_size} or less; "
                "use method='auto' or 'iht' with that limit."
            )
        if folds:
            scores = self._held_out_risks(path, folds, problem.options)
        else:
            scores = criteria.criterion(problem, risks, path.sizes, sigma)
        scores = np.where(is_allowed, scores, np.inf)
        return criteria.select_least(path, scores, fits if self.refit else None, sigma)

    def _path(self, problem: Regression, values: Array | None) -> Path:
        sigma = self.sigma
        if sigma is None and values is None and self.method in _GRID_NEEDS_SIGMA:
            sigma = FitSettings().fit(problem).sigma
        path = ALL_METHODS[self.method](problem, sigma or 0.0, values)
        is_cut_short = problem.options.expired and not path.sizes.any()
        return methods.erm(problem, 0.0, None) if is_cut_short else path

    def _minimiser_in_place_of(self, choice: Selection, problem: Regression) -> Selection:
        sigma = criteria.residual_sigma(problem) if self.sigma is None else self.sigma
        minimiser = criteria.select_least(choice.path, choice.path.objectives, None, sigma)
        return replace(minimiser, scores=choice.scores)

    def _fit_within_limit(self, problem: Regression, max_size: int) -> Selection:
        sizes = np.array([float(min(max_size, problem.domain.dim))])
        if self.method == "iht":
            path = methods.iht(problem, 0.0, sizes)
            return criteria.by_criterion(problem, path, self.sigma, self.refit)
        search = over_points(problem, lambda size: problem.best_within(int(size)), "size")
        return criteria.by_criterion(problem, search.trace(sizes), self.sigma, refit=False)

    def _fit_shrunk(self, problem: Regression, folds: Sequence[Fold]) -> Selection:
        if self.max_size is not None:
            raise InputError("method='shrunk' spreads the weights, so it takes no max_nonzeros.")
        path = self._path(problem, self.values)
        gcv, sigmas = shrinkage.generalised_errors(problem, path)
        scores = self._held_out_risks(path, folds, problem.options) if folds else gcv
        choice = criteria.select_least(path, scores, None)
        return replace(choice, sigma=sigmas[choice.index] if self.sigma is None else self.sigma)

    def _held_out_risks(self, path: Path, folds: Sequence[Fold], options: Options) -> Array:
        score_fold = partial(self._score_fold, path.values)
        return held_out_scores(score_fold, folds, options, mean_over_folds)

    def _score_fold(self, values: Array, fold: Fold) -> Array:
        train, test = fold()
        return criteria.held_out_risks(train, test, self._path(train, values), self.refit)
