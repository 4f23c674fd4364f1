"""From weighted samples to one density,

    (1 − a) · (a sparse mixture over a dictionary) + a · (a mixture fitted by EM).

Held-out samples choose the dictionary's axes, its narrowest width, a threshold on its weights, and
the share a. Of many samples, a selection makes those choices, and all of them give the weights.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.model_selection import KFold, ShuffleSplit

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.core.options import Options
from cvxsimplex.statistics.cross_validation import (
    DEFAULT_FOLDS,
    RowSplit,
    held_out_scores,
    splits_of,
    splits_with_weight,
)
from cvxsimplex.statistics.density import dictionaries
from cvxsimplex.statistics.density.dictionaries import Dictionary, DictionaryMaker
from cvxsimplex.statistics.density.em import EMFit, GaussianEM
from cvxsimplex.statistics.density.gaussians import Gaussians, Mixture
from cvxsimplex.statistics.density.held_out import Choice, HeldOutScores, score_split
from cvxsimplex.statistics.density.samples import merged_copies, representative_rows, whitening
from cvxsimplex.statistics.density.weights import weight_fitter

_MAX_SELECTING_SAMPLES = 20_000
_MANY_SAMPLES = 2000  # from here on, one held-out set is enough
_HELD_OUT_SHARE = 0.25

_MAX_EM_SAMPLES = 4000  # that choose the number of components
_MAX_EM_FEATURES = 30
_MIN_EM_SAMPLES_PER_FEATURE = 5


@dataclass(frozen=True)
class DensitySettings:
    """How to fit; see `MixtureDensity` for the meanings."""

    loss: str
    make_dictionary: DictionaryMaker
    is_dictionary_given: bool  # if so, nothing is added to it
    cv: object
    random_state: int
    options: Options


@dataclass(frozen=True, eq=False)
class _Data:
    samples: Array
    shares: Array

    def __len__(self) -> int:
        return len(self.samples)

    def subset(self, rows: Indices) -> "_Data":
        shares = self.shares[rows]
        return _Data(self.samples[rows], shares / shares.sum())


def fit_density(settings: DensitySettings, samples: Array, weights: Array) -> Mixture:
    everything = _with_weight(samples, weights)
    if settings.cv is None:
        everything = _Data(*merged_copies(everything.samples, everything.shares))
        rows = representative_rows(everything.samples, _MAX_SELECTING_SAMPLES)
        splits = _default_splits(rows.size, settings.random_state)
    else:
        rows = np.arange(len(everything))
        splits = _given_splits(settings.cv, weights > 0)
    selection = everything.subset(rows)
    em = None if settings.is_dictionary_given else _em_by_bic(selection)
    make_dictionary, choice = _choose(settings, selection, splits, em)

    dictionary = make_dictionary(selection.samples)
    mixing = _dictionary_weights(settings.loss, dictionary, choice, selection, everything)
    if not settings.is_dictionary_given:
        # One more sample's weight, for new samples beyond the range of those seen.
        widest = np.log(dictionary.components.scales).sum(axis=1).argmax()
        mixing[widest] += everything.shares @ everything.shares
    sets: list[Gaussians] = [dictionary.components]
    if em is not None and choice.em_share:
        em = GaussianEM(everything.samples, everything.shares).refitted(em)
        sets.append(em.components)
        mixing = np.append(mixing, choice.em_share * em.weights)
    return Mixture(sets, mixing / mixing.sum())


def _with_weight(samples: Array, weights: Array) -> _Data:
    has_weight = weights > 0
    if np.count_nonzero(has_weight) < 2:
        raise ValueError("sample_weight leaves 1 sample; a density needs at least two.")
    return _Data(samples[has_weight], weights[has_weight] / weights.sum())


def _default_splits(n_samples: int, random_state: int) -> list[RowSplit]:
    if n_samples >= _MANY_SAMPLES:
        splitter = ShuffleSplit(1, test_size=_HELD_OUT_SHARE, random_state=random_state)
    else:
        splitter = KFold(min(DEFAULT_FOLDS, n_samples), shuffle=True, random_state=random_state)
    return list(splitter.split(np.arange(n_samples)))


def _given_splits(cv: object, has_weight: Mask) -> list[RowSplit]:
    """`cv` numbers all the rows; these splits number only the ones that have weight."""
    new_numbers = np.cumsum(has_weight) - 1

    def renumbered(rows: Indices) -> Indices:
        return new_numbers[rows][has_weight[rows]]

    splits = splits_with_weight(splits_of(cv, has_weight), has_weight)
    return [(renumbered(train), renumbered(test)) for train, test in splits]


def _em_by_bic(data: _Data) -> EMFit | None:
    """None if no feature varies, or if too many do."""
    n_varying = np.count_nonzero(np.ptp(data.samples, axis=0))
    if not 0 < n_varying <= min(_MAX_EM_FEATURES, len(data) / _MIN_EM_SAMPLES_PER_FEATURE):
        return None
    some = data.subset(representative_rows(data.samples, _MAX_EM_SAMPLES))
    return GaussianEM(some.samples, some.shares).by_bic()


def _choose(
    settings: DensitySettings, data: _Data, splits: list[RowSplit], em: EMFit | None
) -> tuple[DictionaryMaker, Choice]:
    """The dictionary on the features' axes or on the principal ones, and the choice within it."""
    makers = [settings.make_dictionary]
    matrix = None if em is None else whitening(data.samples, data.shares)
    if matrix is not None:
        makers.append(partial(dictionaries.whitened, settings.make_dictionary, matrix))

    def scores_of(make: DictionaryMaker) -> HeldOutScores:
        score = partial(score_split, data.samples, data.shares, make, settings.loss, em)
        return held_out_scores(score, splits, settings.options, HeldOutScores.joined)

    scores = [scores_of(make) for make in makers]
    best = max(range(len(makers)), key=lambda place: scores[place].best_log_likelihood)
    return makers[best], scores[best].choose(has_em=em is not None)


def _dictionary_weights(
    loss: str, dictionary: Dictionary, choice: Choice, selection: _Data, everything: _Data
) -> Array:
    """They sum to what the EM mixture leaves."""
    if choice.em_share == 1:
        return np.zeros(dictionary.levels.size)
    components = dictionary.components
    fitter = weight_fitter(loss, components, selection.samples, selection.shares)
    weights = fitter.thresholded(fitter.fit(dictionary.levels <= choice.level), choice.threshold)
    if len(selection) < len(everything):
        used = np.flatnonzero(weights)
        fitter = weight_fitter(loss, components[used], everything.samples, everything.shares)
        weights[used] = fitter.fit(np.ones(used.size, dtype=bool), weights[used])
    return weights * (1 - choice.em_share)
