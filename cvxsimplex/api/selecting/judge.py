"""Scoring the solutions of one path, by a criterion or on rows that were held out."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxsimplex.api.selecting import data
from cvxsimplex.api.selecting.predictions import Predictions
from cvxsimplex.api.selecting.refit import Values, own_values, refitted_values
from cvxsimplex.api.selecting.terms import Unpenalised
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection
from cvxsimplex.statistics.regression import criteria as selection

Scoring = Callable[[Array, Array], float]
_ONLY = 0  # stands for the variable of a path that came from an estimator


class Judge:
    """Holds a path, and the data that it was fitted to."""

    def __init__(self, path: Path, X: Any, y: Array) -> None:
        if not isinstance(path, Path) or not path.sizes.any():
            raise InputError("path must be a Path with at least one solution.")
        self.path, self._X, self._y, self._source = path, X, y, path._source
        self._id = _ONLY if self._source is None else self._source.variable.id

    def fits(self, refit: bool) -> list[Values | None]:
        if self._source is not None:
            return self._refits if refit else own_values(self.path)
        path = self.path
        points = [x if size else None for x, size in zip(path.solutions, path.sizes)]
        if refit:
            points = selection.refits(data.least_squares(path, self._X, self._y), path)
        return [None if x is None else {_ONLY: x} for x in points]

    @cached_property
    def _refits(self) -> list[Values | None]:
        return refitted_values(self.path)

    def choice(self, scores: Array, refit: bool, sigma: float | None = None) -> Selection:
        found = selection.chosen(
            self.path, np.where(self.path.sizes > 0, scores, np.inf), None, sigma
        )
        values = self.fits(refit)[found.index] or {}
        variables = [] if self._source is None else self._source.problem.variables()
        named = {own.name(): values[own.id].copy() for own in variables if own.id in values}
        return replace(found, solution=values[self._id].copy(), variables=named)

    @cached_property
    def _read(self) -> Predictions:
        source = self._source
        with source.at(self.typical_value):
            terms = Unpenalised(source.problem, source.parameter, source.variable).terms
            return Predictions(terms, source.variable, self._X, self._y)

    @cached_property
    def _predictions(self) -> Predictions | None:
        """None where the objective does not show them; they are then Xβ, under a squared loss."""
        source, path = self._source, self.path
        if source is None or data.has_matrices(path):
            return None
        data.require_design(path, self._X)
        found = self._read
        if not found.are_known and found.has_other_variables:
            raise InputError(
                "The objective has several variables, but no term in X @ β; "
                "pass the X that the problem was built from, or use cross_validate."
            )
        return found if found.are_known else None

    @property
    def typical_value(self) -> float:
        """A value at which the Parameter switches off no term."""
        return float(self.path.values[np.abs(self.path.values).argmax()])

    def _each(self, score: Callable[[Values], float], refit: bool) -> Array:
        if self._source is None:
            return _scores(score, self.fits(refit))
        fits = self.fits(refit)
        with self._source.at(self.typical_value):
            return _scores(score, fits)

    def by_criterion(self, sigma: float | None) -> tuple[Array, float | None]:
        """RIC at each place, and the noise level."""
        path, predictions = self.path, self._predictions
        if predictions is not None and sigma is None and not predictions.is_least_squares:
            return self._by_own_loss(predictions), None
        fits = self.fits(refit=True)
        points = [fit and fit[self._id] for fit in fits]
        if predictions is not None and predictions.has_residuals:
            has_level = self._each(predictions.has_level, refit=True)[path.sizes > 0].any()
            problem = data.least_squares(path, self._X, self._y, bool(has_level))
            risks = self._each(lambda fit: float(np.mean(predictions.residuals(fit) ** 2)), True)
        else:
            problem = data.least_squares(path, self._X, self._y)
            risks = problem.risks(points)
        sigma = selection.estimate_sigma(problem, points, risks, path.sizes, sigma)
        return selection.criterion(problem, risks, path.sizes, sigma), sigma

    def _by_own_loss(self, predictions: Predictions) -> Array:
        """loss + 2 log(p) · size · (the gain of a useless column), measured at the choice itself.

        It starts from the sparsest solution, since the richest may have no residuals left.
        """
        sizes, n, fits = self.path.sizes, self._y.size, self.fits(refit=True)
        losses, prices = self._each(predictions.loss, True), 2 * np.log(self._X.shape[1]) * sizes
        solved = np.flatnonzero(sizes)
        place, seen = int(solved[np.lexsort((losses[solved], sizes[solved]))[0]]), set()
        while place not in seen:
            seen.add(place)
            with self._source.at(self.typical_value):
                gain = predictions.chance_gain(fits[place] or {})
            scores = losses + prices * gain * n / max(n - sizes[place], 1)
            place = int(scores.argmin())
            if sizes[place] > n / 2:
                break
        return scores

    @property
    def can_score_new_rows(self) -> bool:
        """Whether the loss is plainly one of Xβ, an intercept and y."""
        if self.path.solutions.shape[1:] != self._X.shape[1:] or data.has_matrices(self.path):
            return False
        return self._read.loss_extends_to_new_rows

    def held_out(self, X: Any, y: Array, scoring: Scoring | None, refit: bool) -> Array:
        predictions, score = self._predictions, scoring or _mean_squared_error
        if predictions is None:
            forward = data.least_squares(self.path, X, y).term.operator.forward
            return self._each(lambda fit: score(y, forward(fit[self._id])), refit)
        if predictions.has_other_variables and not predictions.extend_to_new_rows:
            raise InputError(
                "The problem predicts more than X @ β plus an intercept, so X alone cannot score "
                "new rows; use cross_validate without `scoring`, with one pair of indices as cv."
            )
        data.require_design(self.path, X)
        if scoring is None and predictions.loss_extends_to_new_rows:
            return self._each(lambda fit: predictions.loss_on(fit, X, y), refit)
        return self._each(lambda fit: score(y, predictions.on(fit, X)), refit)


def _scores(score: Callable[[Values], float], fits: list[Values | None]) -> Array:
    return np.array([np.inf if fit is None else score(fit) for fit in fits], dtype=float)


def _mean_squared_error(y: Array, predicted: Array) -> float:
    return float(np.mean((y - predicted) ** 2))
