"""Scoring the solutions of one path, by a criterion or on rows that were held out."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np

from cvxsimplex.api.selecting import data
from cvxsimplex.api.selecting.chance_gain import chance_gain
from cvxsimplex.api.selecting.data import Sample
from cvxsimplex.api.selecting.predictions import Predictions
from cvxsimplex.api.selecting.refit import refits
from cvxsimplex.api.selecting.traced import Fit, Fits, TracedProblem, score_each
from cvxsimplex.api.source import source_of
from cvxsimplex.api.types import Scoring
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection
from cvxsimplex.statistics.regression import criteria

_ESTIMATOR_ID = 0  # stands for the variable of a path that came from an estimator


class Selector:
    """Holds a path, and the data that it was fitted to.

    The path of an estimator has no CVXPY problem behind it, and is taken for least squares.
    """

    def __init__(self, path: Path, sample: Sample, verbose: bool = False) -> None:
        if not isinstance(path, Path) or not path.sizes.any():
            raise InputError("path must be a Path with at least one solution.")
        source = source_of(path)
        self._path = path
        self._sample = sample
        self._verbose = verbose
        self._traced = None if source is None else TracedProblem(path, source)
        self._x_id = _ESTIMATOR_ID if source is None else source.variable.id

    @property
    def traced(self) -> TracedProblem:
        """The problem behind a path that came from `path`."""
        assert self._traced is not None
        return self._traced

    def fits(self, refit: bool) -> Fits:
        if self._traced is None:
            return [None if x is None else {_ESTIMATOR_ID: x} for x in self._plain_points(refit)]
        return self._refits if refit else self._traced.fits()

    @cached_property
    def _refits(self) -> Fits:
        return refits(self.traced, self._verbose)

    def _plain_points(self, refit: bool) -> list[Array | None]:
        path = self._path
        if refit:
            return criteria.refits(data.least_squares(path, self._sample), path)
        return [x if size else None for x, size in zip(path.solutions, path.sizes)]

    def choose(self, scores: Array, refit: bool, sigma: float | None = None) -> Selection:
        """The place with the least score, among those that have a solution."""
        scores = np.where(self._path.sizes > 0, scores, np.inf)
        selection = criteria.select_least(self._path, scores, None, sigma)
        fit = self.fits(refit)[selection.index] or {}
        return replace(selection, solution=fit[self._x_id].copy(), variables=self._by_name(fit))

    def _by_name(self, fit: Fit) -> dict[str, Array]:
        if self._traced is None:
            return {}
        variables = self._traced.source.problem.variables()
        return {x.name(): fit[x.id].copy() for x in variables if x.id in fit}

    def criterion(self, sigma: float | None) -> tuple[Array, float | None]:
        """RIC at each place, and the noise level if it used one."""
        predictions = self._known_predictions
        if predictions is not None and sigma is None and not predictions.is_least_squares:
            return self._ric_of_general_loss(predictions), None
        return self._ric_of_least_squares(predictions, sigma)

    def _ric_of_least_squares(
        self, predictions: Predictions | None, sigma: float | None
    ) -> tuple[Array, float]:
        path = self._path
        points = [None if fit is None else fit[self._x_id] for fit in self.fits(refit=True)]
        if predictions is not None and predictions.has_residuals:
            has_intercept = self._scores(predictions.has_intercept, refit=True)[path.sizes > 0]
            problem = data.least_squares(path, self._sample, bool(has_intercept.any()))
            risks = self._scores(lambda fit: _mean_square(predictions.residuals(fit)), refit=True)
        else:
            problem = data.least_squares(path, self._sample)
            risks = problem.risks(points)
        sigma = criteria.estimate_sigma(problem, points, risks, path.sizes, sigma)
        return criteria.criterion(problem, risks, path.sizes, sigma), sigma

    def _ric_of_general_loss(self, predictions: Predictions) -> Array:
        """loss + 2 log(p) · size · gain · n / (n − s), for the gain of a useless column.

        The gain and the size s are those at the choice itself, so the choice is iterated until it
        repeats. It starts from the sparsest solution, since the richest may have no residuals left.
        """
        sizes = self._path.sizes
        n = self._sample.y.size
        losses = self._scores(predictions.loss, refit=True)
        complexities = 2 * np.log(self._sample.X.shape[1]) * sizes
        solved = np.flatnonzero(sizes)
        by_size_then_loss = np.lexsort((losses[solved], sizes[solved]))
        place = int(solved[by_size_then_loss[0]])
        visited = set()
        while place not in visited:
            visited.add(place)
            gain = self._chance_gain_at(place, predictions)
            scores = losses + complexities * gain * n / max(n - sizes[place], 1)
            place = int(scores.argmin())
            if sizes[place] > n / 2:  # too few residuals are left to measure a gain
                break
        return scores

    def _chance_gain_at(self, place: int, predictions: Predictions) -> float:
        fit = self.fits(refit=True)[place] or {}
        with self._at_typical_value():
            shifted_loss = predictions.loss_around(fit)
            return chance_gain(shifted_loss, predictions.loss(fit), predictions.residuals(fit))

    @property
    def can_score_new_rows(self) -> bool:
        """Whether the loss is plainly one of Xβ, an intercept and y."""
        if not data.fits_design(self._path, self._sample) or data.has_matrices(self._path):
            return False
        return self._predictions.loss_extends_to_new_rows

    def held_out_scores(self, held_out: Sample, scoring: Scoring | None, refit: bool) -> Array:
        """By `scoring`; else by the user's loss if it extends to new rows, or the squared error."""
        predictions = self._known_predictions
        score = scoring or _mean_squared_error
        if predictions is None:
            predict = data.least_squares(self._path, held_out).term.operator.forward
            return self._scores(lambda fit: score(held_out.y, predict(fit[self._x_id])), refit)
        if predictions.has_other_variables and not predictions.extend_to_new_rows:
            raise InputError(
                "The problem predicts more than X @ β plus an intercept, so X alone cannot score "
                "new rows; use cross_validate without `scoring`, with one pair of indices as cv."
            )
        data.require_design(self._path, held_out)
        if scoring is None and predictions.loss_extends_to_new_rows:
            return self._scores(lambda fit: predictions.loss_on(fit, held_out), refit)
        return self._scores(
            lambda fit: score(held_out.y, predictions.predict(fit, held_out)), refit
        )

    @cached_property
    def _predictions(self) -> Predictions:
        traced = self.traced
        with traced.at_typical_value():
            return Predictions(traced.unpenalised_terms, traced.source.variable, self._sample)

    @cached_property
    def _known_predictions(self) -> Predictions | None:
        """None where the objective does not show them; they are then Xβ, under a squared loss."""
        if self._traced is None or data.has_matrices(self._path):
            return None
        data.require_design(self._path, self._sample)
        if self._predictions.are_known:
            return self._predictions
        if self._predictions.has_other_variables:
            raise InputError(
                "The objective has several variables, but no term in X @ β; "
                "pass the X that the problem was built from, or use cross_validate."
            )
        return None

    def _scores(self, score: Callable[[Fit], float], refit: bool) -> Array:
        fits = self.fits(refit)
        with self._at_typical_value():
            return score_each(score, fits)

    def _at_typical_value(self) -> AbstractContextManager[None]:
        return nullcontext() if self._traced is None else self._traced.at_typical_value()


def _mean_square(residuals: Array) -> float:
    return float(np.mean(residuals**2))


def _mean_squared_error(y: Array, predicted: Array) -> float:
    return _mean_square(y - predicted)
