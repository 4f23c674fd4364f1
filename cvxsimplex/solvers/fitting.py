"""From data to one estimate: a method's path, a choice along it, and a refit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from cvxsimplex.core.domains import onto_simplex
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.parallel import run_jobs
from cvxsimplex.core.path import Path
from cvxsimplex.core.result import Outcome, Selection
from cvxsimplex.solvers import methods, selection
from cvxsimplex.solvers.regression import Regression

Fold = Callable[[], tuple[Regression, Regression]]


def pool(problem: Regression, sigma: float, values: Array | None) -> Path:
    """For each size, the least-risk refit of all that the good methods propose up to that size."""
    fits = _by_support(problem) if problem.refit_keeps_frame else _by_rank(problem)
    sizes = np.array([problem.domain.size(x) for x in fits])
    risks = problem.risks(fits)

    def best_within(size: float, _: object) -> Outcome:
        best = np.where(sizes <= max(size, sizes.min()), risks, np.inf).argmin()
        return Outcome(fits[best], risks[best])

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
        before, left = risk, problem.n - problem.domain.freedom(size)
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
class Recipe:
    """How to fit; see `SimplexRegression` for the meanings."""

    method: str = "auto"
    max_size: int | None = None
    sigma: float | None = None
    values: Array | None = None
    refit: bool = True

    def path(self, problem: Regression, values: Array | None) -> Path:
        sigma = self.sigma
        if sigma is None and values is None and self.method in ("dantzig", "normalized_l1"):
            sigma = Recipe().fit(problem).sigma
        method = pool if self.method == "auto" else methods.METHODS[self.method]
        return method(problem, sigma or 0.0, values)

    def fit(
        self, problem: Regression, folds: Sequence[Fold] = (), n_jobs: int | None = 1
    ) -> Selection:
        if self.max_size is not None and self.method in ("auto", "iht") and self.values is None:
            return self._fit_within_limit(problem, self.max_size)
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
            score_fold = partial(self._score_fold, path.values)
            scores = np.mean(list(run_jobs(score_fold, folds, n_jobs)), axis=0)
        choice = selection.chosen(
            path, np.where(allowed, scores, np.inf), fits if self.refit else None, sigma
        )
        if (
            self.method != "auto"
            or folds
            or self.values is not None
            or is_trustworthy(problem, choice, self.sigma is None)
        ):
            return choice
        if self.sigma is None:
            sigma = selection.residual_sigma(problem)
        return replace(selection.chosen(path, risks, None, sigma), scores=scores)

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


def is_trustworthy(problem: Regression, choice: Selection, is_estimated: bool) -> bool:
    """Whether the criterion's choice promises a lower error than the risk minimiser.

    This compares Mallows' Cp of the two. The choice also pays for having been searched for: a
    hard threshold at τ adds τ times the density of scores near τ to the degrees of freedom.
    """
    path, sigma, domain = choice.path, choice.sigma, problem.domain
    risk, size = path.objectives[choice.index], path.sizes[choice.index]
    if not sigma or risk <= problem.rounding:
        return True
    unit = sigma**2 / problem.n
    sizes, first = np.unique(path.sizes, return_index=True)
    steps = np.diff(sizes)
    scores = np.sqrt(np.maximum(-np.diff(path.objectives[first]), 0.0) / steps / unit)
    cuts = np.sqrt(np.diff([problem.price(own) for own in sizes]).clip(0) / steps)
    density = np.exp(-2 * (scores - cuts) ** 2) / np.sqrt(np.pi / 2)
    search = float(np.sum(steps * cuts * density)) if problem.refit_keeps_frame else 0.0
    # Where the minimiser interpolates, σ comes from the choice itself and cannot judge it.
    if is_estimated and np.isnan(selection.first_sigma(problem)) and search > 2 + size / 4:
        return False
    if problem.refit_keeps_frame and problem.doubt(choice.solution, sigma) > 0.15 * size:
        return False  # columns are so alike that spreading the weight beats guessing among them
    if not problem.refit_keeps_frame:
        weights = np.append(domain.spectrum(problem.erm), 0.0)
        if weights[size - 1] < 2 * weights[size]:
            return False  # the cut runs through the eigenvalues of a mixed state
    saved = problem.freedom(problem.erm) - domain.freedom(size)
    lost = (risk - problem.risk.value(problem.erm)) / unit
    saved, borderline = max(saved, 0.0), steps[(scores < 3 * cuts) & (sizes[1:] <= size)].sum()
    # With few weights to save, Cp is mostly chance. A clear gap and a loss like χ² then decide.
    is_clear = borderline <= min(1, size / 4) and lost <= saved + 3.5 * np.sqrt(2 * saved) + 2
    return bool(is_clear and problem.refit_keeps_frame or lost + 4 * search <= 2.3 * saved + 1e-6)
