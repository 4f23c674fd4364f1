"""The truth about a generated model, from plain CVXPY on its clean form and from enumeration.

Run `python tests/oracle.py COUNT [FIRST_SEED]` to hold that many models against it.
"""

import sys
import warnings
from collections import Counter
from functools import cached_property
from itertools import combinations

import cvxpy as cp
import numpy as np
from generated_models import PENALTIES, draw, real

import cvxsimplex as cs

SURELY_FEASIBLE, SURELY_INFEASIBLE = 1e-10, 2e-8  # for the least violation of the clean rows
VALUE_TOLERANCE = 2e-6
PATIENCE = 30  # seconds, for models that take milliseconds
NEEDS_SCIP = "needs SCIP"


def minimum(objective, constraints):
    """NaN where Clarabel is not sure."""
    problem = cp.Problem(cp.Minimize(objective), constraints)
    for tol in (1e-11, 1e-8):
        try:
            problem.solve(solver="CLARABEL", tol_gap_abs=tol, tol_gap_rel=tol, tol_feas=tol)
        except cp.SolverError:
            continue
        if problem.status in ("optimal", "infeasible", "unbounded"):
            return float(problem.value)
    return np.nan


class Truth:
    def __init__(self, model):
        self.model, self.x = model, model.variable()
        x = self.x
        self.loss, self.others = model.convex_part(x, 1.0)
        self.on_set = (
            [x >> 0, real(cp.trace(x)) == 1] if model.is_matrix else [x >= 0, cp.sum(x) == 1]
        )
        self.rows = model.rows(x, 1.0, [1.0] * len(model.constraints))
        self.excesses = []
        for name, (left, right, is_equality) in zip(model.constraints, self.rows):
            excess = (left - right) / (model.data.units if name == "mixed units" else 1.0)
            excess = excess[1:] if name == "projector" else excess
            self.excesses += [excess, -excess] if is_equality else [excess]

    @cached_property
    def branches(self):
        """The convex pieces of the feasible set."""
        x, discrete = self.x, self.model.discrete
        if discrete == "lots":
            return [[x[0] == count / 4] for count in range(5)]
        if discrete:
            return [[x[list(zeros)] == 0] for zeros in combinations(range(x.size), x.size - 2)]
        return [[]]

    @cached_property
    def least_violations(self):
        if not self.excesses:
            return [0.0] * len(self.branches)
        worst = cp.Variable(nonneg=True)
        within = [excess <= worst for excess in self.excesses]
        return [minimum(worst, self.on_set + branch + within) for branch in self.branches]

    def minima(self, objective, slack=0.0, more=()):
        limits = [excess <= slack for excess in self.excesses]
        for branch, violation in zip(self.branches, self.least_violations):
            if not violation > max(SURELY_FEASIBLE, slack):
                yield minimum(objective, [*self.on_set, *branch, *limits, *self.others, *more])

    @property
    def is_exact(self):
        """Whether `best_known` is the global minimum, and not only a feasible value."""
        return self.model.penalty in (None, "inv_linf") or not self.model.weight

    def best_known(self, slack=0.0):
        model, x = self.model, self.x
        if model.penalty is None or not model.weight:
            return np.min([np.inf, *self.minima(self.loss, slack)])
        if model.penalty == "inv_linf":  # the largest entry is at least 1 / size
            pieces = [
                (self.loss + model.weight / 5 * cp.inv_pos(own), own >= 1 / x.size) for own in x
            ]
            return np.min([np.inf, *(v for f, c in pieces for v in self.minima(f, slack, [c]))])
        value, gradient = PENALTIES[model.penalty]
        best = np.inf
        for corner in np.eye(x.shape[0]):
            point = np.diag(corner) if model.is_matrix else corner
            for _ in range(2):
                tangent = real(cp.sum(cp.multiply(np.conj(gradient(model.data, point)), x)))
                if not np.isfinite([np.nan, *self.minima(self.loss + model.weight * tangent)][-1]):
                    break
                point = x.value
                best = min(best, (self.loss + model.weight * value(model.data, x, 1.0)).value)
        return best

    def violation_at(self, point):
        self.x.value = point
        misses = [np.max(own.value) for own in self.excesses]
        misses.append(min(max([0, *(np.max(c.violation()) for c in own)]) for own in self.branches))
        return max(misses)

    def least_lagrangian(self, row_duals, objective):
        """The minimum on the set alone, which the rows' multipliers should make the optimum."""
        model = self.model
        for (left, right, is_equality), dual, k in zip(self.rows, row_duals, model.row_scales):
            weights = dual * k if is_equality else np.maximum(dual * k, 0.0)
            objective = objective + cp.sum(cp.multiply(weights, left - right))
        return minimum(objective, self.on_set + self.others)


def faults(seed):
    """Words for what went wrong with one model. Those that start with "unsure" are honest."""
    model = draw(seed)
    problem, x, _, rows = model.as_users_write_it()
    truth = Truth(model)
    try:
        result = cs.solve(problem, solver=model.solver, time_limit=PATIENCE)
    except cp.SolverError as error:
        lacks_scip = "SCIP" in str(error) and "SCIP" not in cp.installed_solvers()
        return [NEEDS_SCIP if lacks_scip else "crash: SolverError"]
    point, duals = x.value, [own.dual_value for own in rows]
    found = list(_status_faults(truth, result))
    if "route failed with" in result.route and "SolverError" not in result.route:
        found.append("crash, which a later route hid")
    if point is not None:
        found += _point_faults(truth, result, point / model.total)
    if not found and model.discrete is None and truth.is_exact and model.penalty != "inv_linf":
        found += _dual_faults(truth, result, duals)
    again = cs.solve(problem, solver=model.solver, time_limit=PATIENCE)
    if again != result or not np.array_equal(x.value, point):
        found.append("not repeatable")
    return found


def _status_faults(truth, result):
    violation, status = np.min(truth.least_violations), result.status
    is_unbounded = truth.model.extra == "ray"
    if status == "infeasible" and violation < SURELY_FEASIBLE:
        yield "false infeasible"
    elif status in ("optimal", "unbounded") and violation > 50 * SURELY_INFEASIBLE:
        yield f"false {status}: it is infeasible"
    elif status == "unbounded" and not is_unbounded or status == "optimal" and is_unbounded:
        yield f"false {status}"
    elif status == "user_limit":
        yield "stalled"
    elif status not in ("optimal", "infeasible", "unbounded"):
        is_search = truth.model.discrete == "cardinality"
        yield f"unsure: {status}{' in a search for supports' * is_search}"


def _point_faults(truth, result, point):
    model = truth.model
    weights = np.linalg.eigvalsh(point) if model.is_matrix else point
    if weights.min() < -1e-12 * model.is_matrix or abs(weights.sum() - 1) > 1e-12:
        yield "off the set"
    if result.status == "optimal" and truth.violation_at(point) > 5e-6:
        yield "infeasible point"
    if model.extra == "ray":
        return

    def clean(value):
        return model.sign * value / model.unit - model.offset

    best, value = truth.best_known(), clean(result.value)
    if not np.isfinite(best):
        return
    allowed = VALUE_TOLERANCE * (1 + abs(best))
    if result.bound is not None and clean(result.bound) > best + allowed / 10:
        yield "false bound"
    if result.certified and value > best + allowed:
        yield "false certificate"
    if result.status == "optimal" and truth.is_exact:
        if value < best - allowed and value < truth.best_known(slack=5e-6) - allowed:
            yield "value under the minimum"
        if model.discrete != "cardinality" and value > best + 100 * allowed:
            yield "false optimal: the value is wrong"
        elif model.discrete != "cardinality" and not result.certified:
            yield f"unsure: not certified{' by SCIP' * ('SCIP)' in result.route)}"


def _dual_faults(truth, result, duals):
    model = truth.model
    if result.status == "unbounded" or result.status == "optimal" and not result.certified:
        return
    if any(dual is None for dual in duals):
        yield "no duals"
    elif result.status == "infeasible":
        size = max(np.abs(dual * k).max() for dual, k in zip(duals, model.row_scales))
        if not size or truth.least_lagrangian([dual / size for dual in duals], 0.0) < -1e-9:
            yield "false certificate of infeasibility"
    elif duals and model.loss != "none":  # an objective of zero gives the duals no scale
        value = model.sign * result.value / model.unit - model.offset
        duals = [dual / model.unit for dual in duals]
        if truth.least_lagrangian(duals, truth.loss) < value - 1e-4 * (1 + abs(value)):
            yield "wrong duals"


def quietly(seed):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return faults(seed)
        except Exception as error:
            return [f"crash: {type(error).__name__}"]


if __name__ == "__main__":
    from joblib import Parallel, delayed
    from oracle import quietly  # noqa: F811  (workers import it by this name)

    count, first = int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    seeds, tally, examples = range(first, first + count), Counter(), {}
    for seed, found in zip(seeds, Parallel(-1)(map(delayed(quietly), seeds))):
        tally.update(found)
        for fault in found:
            examples.setdefault(fault, []).append(seed)
    print(f"{count} models")
    for fault, times in sorted(tally.items()):
        print(f"{times:6} {fault}: seeds {examples[fault][:12]}")
