"""Maximum-likelihood mixture weights, by Newton steps on a working set of components.

    minimise  −Σᵢ sᵢ log (L x)ᵢ + linear · x   on the unit simplex,   for shares s that sum to one

Each round prices all the components with one product Lᵀ(s / Lx), which also gives the duality gap.
It then renews the working set, and takes a few damped Newton steps on it. A Newton step is a small
quadratic programme on the simplex, which the active-set kernel solves exactly, with exact zeros.

Entry 0 of the working set is the even mixture of all components. It gives every row a positive
likelihood from the start, and the steps take its weight away.
"""

import math

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, dense
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.convex.mixture_rows import MixtureRows
from cvxsimplex.solvers.qp.batch_kernel import minimize_each

_MAX_ROUNDS = 500
_FLAT = 100  # times tol: a spread of the gradient under which the even mixture may stay
_LEAST_NEW = 12  # components of each kind that a round adds, if so many would help
_MAX_EXTRA_STEPS = 4  # in one round; they are cheap beside the next pass over all of L
_STEPS_PER_PASS = 1 / 4  # for each time that the working set goes into all the components
_SOLVED_ON_WORKING_SET = 0.01  # of gap²: a promised decrease that ends a round

_MOST_FALL = 0.9  # of any row's likelihood in one step; Newton's model is blind to the log's pole
_SUFFICIENT_DECREASE = 0.1  # Armijo's share of the promised decrease
_LEAST_STEP = 1e-12
_ROUNDING = 1e-15

_MANY_ROWS = 4000  # from this many, a sample of them gives the start
_TALL = 4  # rows for each component, which that needs too
_ROWS_PER_SAMPLED = 8
_SAMPLE_TOLERANCE = 1e-2
_KEPT_BY_START = 0.99  # the even mixture takes the rest


class MixtureNewton:
    """Goes on from its last solution. `gap` is the duality gap there."""

    def __init__(self, rows: MixtureRows) -> None:
        self._L = rows.likelihoods
        self._shares = rows.shares
        self.gap = math.inf
        self._working_set = np.empty(0, dtype=np.intp)
        self._weights = np.ones(1)  # of the even mixture, then of the working set
        self._columns = rows.even_mixture[None]  # of L, as rows, in the same order

    def start_from(self, components: Indices, weights: Array) -> None:
        self._working_set = components
        self._weights = np.append(1 - _KEPT_BY_START * weights.sum(), _KEPT_BY_START * weights)
        self._columns = np.vstack([self._columns[:1], dense(self._L[:, components]).T])

    def minimize(self, linear: Array, tol: float, options: Options) -> Array:
        """Return the weights at which the gap fell to `tol`, or the rounds or the time ran out."""
        n_rows, n_components = self._L.shape
        if not self._working_set.size and n_rows > max(_MANY_ROWS, _TALL * n_components):
            self._start_from_sample(linear, options)
        for _ in range(_MAX_ROUNDS):
            x = self._all_weights()
            gradient = linear - self._L.T @ (self._shares / (self._weights @ self._columns))
            level = gradient @ x
            self.gap = level - gradient.min()
            options.report("Newton steps, duality gap %.1e", self.gap)
            has_exact_zeros = self._weights[0] == 0 or np.ptp(gradient) <= _FLAT * tol
            if (self.gap <= tol and has_exact_zeros) or options.expired:
                break
            self._renew_working_set(level - gradient)
            self._descend(np.append(linear.mean(), linear[self._working_set]))
        return x

    def _all_weights(self) -> Array:
        n_components = self._L.shape[1]
        x = np.bincount(self._working_set, self._weights[1:], n_components)
        x = x + self._weights[0] / n_components
        return x / x.sum()

    def _start_from_sample(self, linear: Array, options: Options) -> None:
        rows = slice(None, None, _ROWS_PER_SAMPLED)
        sample = self._L[rows]
        if isinstance(sample, np.ndarray):
            sample = np.ascontiguousarray(sample)
        shares = self._shares[rows] / self._shares[rows].sum()
        rough = MixtureNewton(MixtureRows(sample, shares, self._columns[0, rows].copy()))
        rough.minimize(linear, _SAMPLE_TOLERANCE, options)
        self.start_from(rough._working_set, rough._weights[1:])

    def _renew_working_set(self, gains: Array) -> None:
        """Drop the unused components, and take in a spread of those with a positive gain.

        Neighbouring columns tend to be alike, so local maxima of the gain and an even sample of the
        ranking serve better than its top few.
        """
        is_kept = self._weights > 0
        is_kept[0] = True
        kept = self._working_set[is_kept[1:]]
        is_local_maximum = (gains >= np.roll(gains, 1)) & (gains > np.roll(gains, -1))
        gains[kept] = 0.0
        helpful = np.flatnonzero(gains > 0)
        ranking = helpful[np.argsort(-gains[helpful], kind="stable")]
        n_new = max(_LEAST_NEW, kept.size // 2)
        maxima = ranking[is_local_maximum[ranking]][:n_new]
        sample = ranking[:: math.ceil(ranking.size / n_new) or 1]
        new = np.union1d(maxima, sample)
        self._working_set = np.append(kept, new)
        self._weights = np.append(self._weights[is_kept], np.zeros(new.size))
        self._columns = np.vstack([self._columns[is_kept], dense(self._L[:, new]).T])

    def _descend(self, linear: Array) -> None:
        affordable = int(_STEPS_PER_PASS * self._L.shape[1] / self._weights.size)
        for _ in range(1 + min(_MAX_EXTRA_STEPS, affordable)):
            if self._newton_step(linear) <= _SOLVED_ON_WORKING_SET * self.gap**2:
                break

    def _newton_step(self, linear: Array) -> float:
        """Take one damped step, and return the decrease that its first-order model promised.

        With A = diag(√s / Lx) L, the Hessian is AᵀA and the gradient is linear − Aᵀ√s. Since
        Ax = √s, the quadratic model at x is ½ zᵀAᵀA z + (linear − 2 Aᵀ√s) · z.
        """
        x = self._weights
        likelihoods = x @ self._columns
        roots = np.sqrt(self._shares)
        scaled = self._columns * (roots / likelihoods)
        pull = scaled @ roots
        (target,) = minimize_each(scaled @ scaled.T, (linear - 2 * pull)[None], starts=x[None])
        direction = target - x
        promised = (pull - linear) @ direction
        relative_changes = direction @ self._columns / likelihoods

        def decrease(step_size: float) -> float:
            gained = self._shares @ np.log1p(step_size * relative_changes)
            return gained - step_size * (linear @ direction)

        step_size = _MOST_FALL / max(-relative_changes.min(), _MOST_FALL)
        while step_size > _LEAST_STEP:
            if decrease(step_size) >= _SUFFICIENT_DECREASE * step_size * promised - _ROUNDING:
                break
            step_size /= 2
        self._weights = target if step_size == 1 else x + step_size * direction
        return promised
