"""Maximum-likelihood mixture weights, by Newton steps on a working set of components."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.errors import InputError, LimitWarning, warn
from cvxsimplex.core.inputs import Array, Matrix, dense
from cvxsimplex.core.limits import Multipliers
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INACCURATE, OPTIMAL, USER_LIMIT, Outcome
from cvxsimplex.solvers.batch_kernel import solve_many
from cvxsimplex.solvers.model_step import ModelStep

_MOST_FALL = 0.9  # of any row's likelihood in one step; Newton's model is blind to the log's pole
_LEAST_BATCH = 12


class MixtureSolver:
    """Minimises −Σ shares · log(L x) + linear · x on the unit simplex, for shares that sum to one.

    Entry 0 of the working set is the even mixture of all components. It gives every row a
    positive likelihood from the start, and Newton steps take its weight away.
    """

    def __init__(self, L: Matrix, shares: Array, even: Array) -> None:
        self.L, self.shares, self.gap = L, shares, np.inf
        self._members, self._x, self._columns = np.empty(0, dtype=np.intp), np.ones(1), even[None]

    def minimize(self, linear: Array, tol: float, options: Options) -> tuple[Array, bool]:
        """Return the weights, and whether max(−gradient) + gradient · x fell to `tol`."""
        n, p = self.L.shape
        if not self._members.size and n > max(4000, 4 * p):
            self._start_from_sample(linear, options)
        for _ in range(500):
            ratios = self.shares / (self._x @ self._columns)
            gradient, x = linear - self.L.T @ ratios, self._weights()
            self.gap = gradient @ x - gradient.min()
            if (
                self.gap <= tol
                and (self._x[0] == 0 or np.ptp(gradient) <= 100 * tol)
                or options.expired
            ):
                break
            self._renew(gradient @ x - gradient)
            own = np.append(linear.mean(), linear[self._members])
            # Steps on the working set are cheap beside the next pass over all of L.
            for _ in range(1 + min(4, p // self._x.size // 4)):
                if self._newton(own) <= 0.01 * self.gap**2:
                    break
        return x, bool(self.gap <= tol)

    def _weights(self) -> Array:
        x = np.bincount(self._members, self._x[1:], self.L.shape[1]) + self._x[0] / self.L.shape[1]
        return x / x.sum()

    def _start_from_sample(self, linear: Array, options: Options) -> None:
        rows = slice(None, None, 8)
        shares, sample = self.shares[rows] / self.shares[rows].sum(), self.L[rows]
        sample = sample if sp.issparse(sample) else np.ascontiguousarray(sample)
        small = MixtureSolver(sample, shares, self._columns[0, rows].copy())
        small.minimize(linear, 1e-2, options)
        self.start_from(small._members, small._x[1:])

    def start_from(self, members: Array, weights: Array) -> None:
        """Begin near these weights. The even mixture takes the rest, and at least a hundredth."""
        self._members, self._x = members, np.append(1 - 0.99 * weights.sum(), 0.99 * weights)
        self._columns = np.vstack([self._columns, dense(self.L[:, self._members]).T])

    def _renew(self, gains: Array) -> None:
        """Drop the unused components, and take in a spread of those that would help."""
        kept = self._x > 0
        kept[0] = True
        members = self._members[kept[1:]]
        is_peak = (gains >= np.roll(gains, 1)) & (gains > np.roll(gains, -1))
        gains[members] = 0.0
        helpful, batch = np.flatnonzero(gains > 0), max(_LEAST_BATCH, members.size // 2)
        # Neighbouring columns tend to be alike, so local peaks and an even sample beat the top few.
        helpful = helpful[np.argsort(-gains[helpful], kind="stable")]
        new = np.union1d(
            helpful[is_peak[helpful]][:batch], helpful[:: -(-helpful.size // batch) or 1]
        )
        self._members, self._x = (
            np.append(members, new),
            np.append(self._x[kept], np.zeros(new.size)),
        )
        self._columns = np.vstack([self._columns[kept], dense(self.L[:, new]).T])

    def _newton(self, linear: Array) -> float:
        """Take one damped step, and return the decrease that its model promised."""
        x, columns, roots = self._x, self._columns, np.sqrt(self.shares)
        chances = x @ columns
        scaled = columns * (roots / chances)
        gram, pull = scaled @ scaled.T, scaled @ roots
        target = x[None].copy()
        solve_many(
            gram,
            np.sqrt(gram.diagonal()),
            (linear - 2 * pull)[None],
            np.full(target.shape, np.inf),
            target,
        )
        move = target[0] - x
        changes, promised = move @ columns / chances, (pull - linear) @ move
        length = min(1.0, _MOST_FALL / max(-changes.min(), 1e-300))
        while (
            length > 1e-12
            and self.shares @ np.log1p(length * changes) - length * (linear @ move)
            < 0.1 * length * promised - 1e-15
        ):
            length /= 2
        self._x = target[0] if length == 1 else x + length * move
        return promised


def likeliest_weights(
    L: Matrix, row_weights: Array, tol: float, start: Array | None = None
) -> Array:
    solver = MixtureSolver(*checked_rows(L, row_weights, "likelihoods"))
    if start is not None:
        solver.start_from(np.flatnonzero(start), start[start > 0] / start.sum())
    found, converged = solver.minimize(np.zeros(L.shape[1]), tol, Options())
    if not converged:
        warn(f"The duality gap stopped at {solver.gap:.2g}, above tol.", LimitWarning)
    return found


def from_logs(logs: Array) -> Array:
    """Likelihoods whose largest in each row is one."""
    with np.errstate(invalid="ignore"):
        L = logs - np.maximum(logs.max(axis=1, keepdims=True), -1e308)
    return np.exp(L, out=L)


def checked_rows(L: Matrix, weights: Array, name: str) -> tuple[Matrix, Array, Array]:
    """The rows that count, at a safe scale, with their shares and means. Names a bad row."""
    even = L @ np.full(L.shape[1], 1 / L.shape[1])
    if not (np.isfinite(even).all() and L.min() >= 0):
        bad = np.flatnonzero(~np.isfinite(even) | (np.ravel(dense(L.min(axis=1))) < 0))[0]
        raise InputError(
            f"Row {bad} of {name} has a NaN, infinite or negative entry; fix or drop it."
        )
    used = weights > 0
    if used.all() and even.min() > 1e-100 and even.max() < 1e100:
        return L, weights / weights.sum(), even
    largest = np.ravel(dense(L.max(axis=1)))
    if (empty := used & (largest == 0)).any():
        raise InputError(
            f"Row {empty.argmax()} of {name} is all zero, so no mixture can explain it. If its "
            "likelihoods underflowed, pass their logarithms to mixture_weights with log=True."
        )
    if sp.issparse(L):
        L = sp.csr_array(L[np.flatnonzero(used)])
        L.data /= np.repeat(largest[used], np.diff(L.indptr))
    else:
        L = L[used] / largest[used, None]
    return checked_rows(L, weights[used], name)


class MixtureStep(ModelStep):
    """The convex step for a `Likelihood` of a design matrix, with only linear terms beside it."""

    description = "Newton steps on a working set of components"

    def __init__(self, model: Model, options: Options, near: Array | None = None) -> None:
        super().__init__(model, options)
        loss = model.loss
        self._solver = MixtureSolver(
            *checked_rows(loss.operator.matrix, loss.weights, "the likelihoods")
        )

    def adopt(self, model: Model) -> bool:
        old, new = self.model.loss, model.loss
        if new.operator.matrix is not old.operator.matrix or not np.array_equal(
            new.weights, old.weights
        ):
            return False
        self.model = model
        return True

    def solve(self, at: Array | None) -> Outcome:
        model, total, count = self.model, self.model.domain.total, self.model.loss.weights.sum()
        linear = (
            np.zeros(model.domain.dim) + (model.loss.rest.linear + model.slope(at)) * total / count
        )
        tol = self.options.tol * (1 + np.ptp(linear) * 1e-6)
        x, converged = self._solver.minimize(linear, tol / 100, self.options)
        converged |= self._solver.gap <= tol
        value = model.objective(total * x)
        self.noise = 1e-13 * (count + abs(value))
        status = OPTIMAL if converged else USER_LIMIT if self.options.expired else INACCURATE
        return Outcome(total * x, value, status)

    def finish(self, outcome: Outcome) -> Outcome:
        model, x = self.model, outcome.point
        gradient = model.loss.gradient(x) + model.slope(x)
        level = gradient @ x / model.domain.total
        gap = gradient @ x - model.domain.lowest(gradient)
        outcome = replace(
            outcome, duals=Multipliers(-level, np.where(x > 0, 0.0, gradient - level), np.empty(0))
        )
        if self.is_convex:
            return replace(outcome, bound=outcome.value - gap)
        return self.with_bound(outcome, gap)
