"""Small random models with counts, and their optima by enumeration with Clarabel.

``python tests/counted_models.py COUNT FIRST_SEED`` holds that many solves against them.
"""

import sys
import warnings
from collections import Counter
from dataclasses import dataclass, field
from itertools import product

import cvxpy as cp
import numpy as np

import cvxsimplex as cs

FAR = 50.0  # beyond any entry of a solution


@dataclass
class Counted:
    """What is said of one expression's nonzeros."""

    expr: cp.Expression
    k: int | None = None
    least: np.ndarray | float = 0.0
    fees: np.ndarray | float = 0.0
    weights: np.ndarray | None = None  # with these, weights @ nonzero <= k
    from_budget: float = 0.0  # a fee that comes out of the invested sum

    def patterns(self):
        """Each entry zero (0), free (2), or past its minimum on one side (±1)."""
        choices = (0, 1, -1) if np.any(self.least) else (0, 2)
        weights = np.ones(self.expr.size) if self.weights is None else self.weights
        is_free_of_charge = not (np.any(self.least) or np.any(self.fees) or self.from_budget)
        for pattern in map(np.array, product(choices, repeat=self.expr.size)):
            room = np.inf if self.k is None else self.k - weights @ (pattern != 0)
            could_grow = is_free_of_charge and (weights[pattern == 0] <= room).any()
            if room >= 0 and not could_grow:
                yield pattern


@dataclass
class Model:
    name: str
    w: cp.Variable
    loss: cp.Expression
    constraints: list
    counted: list = field(default_factory=list)
    unit: float = 1.0

    def problem(self):
        objective, constraints = self.loss, list(self.constraints)
        for part in self.counted:
            if part.weights is not None:
                constraints.append(cs.norm0(part.expr, part.weights) <= part.k)
            elif part.k is not None or np.any(part.least):
                constraints.append(cs.Cardinality(part.expr, part.k, part.least))
            if np.any(part.fees):
                objective = objective + cs.norm0(part.expr, part.fees)
            if part.from_budget:
                constraints.append(
                    cp.sum(self.w[:2]) + part.from_budget * cs.norm0(part.expr) <= 0.7
                )
        return cp.Problem(cp.Minimize(self.unit * objective), constraints)

    def optimum(self):
        """Infinite if no pattern is feasible."""
        entries = cp.hstack([part.expr for part in self.counted])
        lower, upper, spent = cp.Parameter(entries.size), cp.Parameter(entries.size), cp.Parameter()
        constraints = [*self.constraints, entries >= lower, entries <= upper]
        if any(part.from_budget for part in self.counted):
            constraints.append(cp.sum(self.w[:2]) + spent <= 0.7)
        problem = cp.Problem(cp.Minimize(self.loss), constraints)
        least, fees, charges = (
            np.concatenate(
                [np.broadcast_to(getattr(part, name), part.expr.size) for part in self.counted]
            )
            for name in ("least", "fees", "from_budget")
        )
        best = np.inf
        for patterns in product(*map(self._possible_patterns, self.counted)):
            pattern = np.concatenate(patterns)
            lower.value = np.select([pattern == 0, pattern == 1], [0, least], -FAR)
            upper.value = np.select([pattern == 0, pattern == -1], [0, -least], FAR)
            spent.value = charges @ (pattern != 0)
            try:
                value = problem.solve(solver="CLARABEL", warm_start=False)
            except cp.SolverError:
                value = problem.solve(solver="SCS", eps=1e-8)
            best = min(best, value + fees @ (pattern != 0))
        return self.unit * best

    def _possible_patterns(self, part):
        is_long_only = part.expr is self.w and "short" not in self.name
        return [
            pattern for pattern in part.patterns() if not (is_long_only and (pattern == -1).any())
        ]


def generate(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.integers(4, 6))
    n_rows = int(rng.choice([3, 12]))
    R = rng.standard_normal((n_rows, n)) + 0.5 * rng.standard_normal((n_rows, 1))
    y = R @ rng.dirichlet(np.ones(n)) + 0.2 * rng.standard_normal(n_rows)
    mean = rng.standard_normal(n)
    held = rng.dirichlet(np.ones(n)) * (np.arange(n) != rng.integers(2 * n))
    held /= held.sum()
    w = cp.Variable(n)
    residual = R @ w - y
    simplex = [w >= 0, cp.sum(w) == 1]
    losses = {
        "squares": cp.sum_squares(residual),
        "variance": cp.quad_form(w, R.T @ R / n_rows + 0.3 * np.eye(n)) - 0.2 * mean @ w,
        "intercept": cp.sum_squares(residual + cp.Variable()) + 0.1 * cp.sum_squares(w),
        "costs": cp.sum_squares(residual) + 0.3 * cp.norm1(w - held),
        "norm": cp.norm(residual),
        "absolute": cp.norm1(residual),
        "cvar": cp.cvar(-R @ w, 0.7) + 3,
        "huber": cp.sum(cp.huber(residual, 0.2)),
        "logistic": cp.sum(cp.logistic(-cp.multiply(np.sign(y), 2 * R @ w))),
        "return": -mean @ w,
    }
    shapes = {
        "simplex": simplex,
        "caps": [*simplex, w <= rng.uniform(0.3, 0.7, n)],
        "floor": [*simplex, mean @ w >= mean @ held, w[0] >= 0.05],
        "target": [*simplex, mean @ w == mean @ held],
        "cash": [w >= 0, cp.sum(w) <= 1],
        "short 130/30": [cp.sum(w) == 1, cp.norm1(w) <= 1.6],
        "short box": [cp.abs(w) <= 1],
        "turnover": [*simplex, cp.norm1(w - held) <= rng.uniform(0.3, 1.2)],
        "tracking": [*simplex, cp.sum_squares(w - held) <= rng.uniform(0.05, 0.3)],
        "cvar limit": [*simplex, cp.cvar(-R @ w, 0.7) <= cp.cvar(-R @ held, 0.7).value + 0.2],
    }
    k = int(rng.integers(1, 4))
    sectors = 1.0 * (np.arange(n) % 3 == np.arange(3)[:, None])
    counts = {
        "holdings": [Counted(w, k)],
        "holdings and minimum": [Counted(w, k, rng.uniform(0.1, 0.4))],
        "minimums": [Counted(w, None, rng.uniform(0.05, 0.4, n))],
        "trades": [Counted(w - held, k + 1)],
        "trades and minimum": [Counted(3 * (held - w), 2, 0.3)],
        "halves": [Counted(w[:2], 1), Counted(w[2:], min(k, 2))],
        "sectors": [Counted(sectors @ w, min(k, 2), rng.choice([0, 0.3]))],
        "steps": [Counted(cp.diff(w), min(k, 2))],
        "holdings and trades": [Counted(w, k + 1), Counted(w - held, 3)],
        "holdings and sectors": [Counted(w, k + 1), Counted(sectors @ w, 2)],
        "fees": [Counted(w, fees=rng.uniform(0, 0.3, n))],
        "fees on trades": [Counted(w - held, fees=rng.uniform(0.01, 0.2))],
        "fees and limit": [Counted(w, k + 1, 0.1, 0.05)],
        "weighted limit": [Counted(w, k + 1, weights=rng.uniform(0.5, 2, n))],
        "budget": [Counted(w, from_budget=rng.uniform(0.1, 0.3))],
    }
    names = [str(rng.choice(list(choices))) for choices in (losses, shapes, counts)]
    unit = 10.0 ** rng.choice([-6, 0, 0, 4])
    return Model(", ".join(names), w, losses[names[0]], shapes[names[1]], counts[names[2]], unit)


def verdict(seed, solver=None):
    """What the solves with and without a gap did, in words. It raises at a false claim."""
    model = generate(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        optimum = model.optimum()
        results = []
        for gap in (None, 1e-5):
            problem = model.problem()
            results.append(cs.solve(problem, solver=solver, gap=gap))
            _hold_against(results[-1], problem, optimum, model)
    plain, proved = results
    if optimum == np.inf:
        return "ok" if plain.status == proved.status == "infeasible" else "infeasibility not proved"
    if not proved.certified:
        return "not proved"
    if solver is None and not proved.route.startswith("native"):
        return "not native"
    is_near = plain.value <= optimum + 2e-5 * (abs(optimum) + model.unit)
    return "ok" if is_near else "missed without a gap"


def _hold_against(result, problem, optimum, model):
    assert "failed with" not in result.route, result.route
    if optimum == np.inf:
        assert result.status.startswith("infeasible"), (model.name, result)
        return
    assert result.status == "optimal", (model.name, result, optimum)
    slack = 2e-5 * (abs(optimum) + model.unit)
    assert result.value >= optimum - slack, (model.name, result, optimum)
    assert result.bound is None or result.bound <= optimum + slack / 10, (
        model.name,
        result,
        optimum,
    )
    assert not result.certified or result.value <= optimum + slack, (model.name, result, optimum)
    for part in model.counted:
        is_of_single_entries = part.expr.size == model.w.size
        if part.k is not None and part.weights is None and is_of_single_entries:
            assert np.count_nonzero(part.expr.value) <= part.k, (model.name, part.expr.value)


if __name__ == "__main__":
    count, first = map(int, sys.argv[1:3])
    verdicts = Counter()
    for seed in range(first, first + count):
        try:
            words = verdict(seed, "CLARABEL" if seed % 5 == 0 else None)
        except Exception as error:
            words = "FAULT"
            print(seed, repr(error)[:400])
        verdicts[words] += 1
        if words != "ok":
            print(seed, words, generate(seed).name, flush=True)
    print(dict(verdicts))
