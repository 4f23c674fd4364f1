"""What the first call of each entry point takes on a new machine, where Numba compiles it."""

import os
import subprocess
import sys
import tempfile

from harness import study

SETUP = """
import time, warnings
import cvxpy as cp, numpy as np
import cvxsimplex as cs, cvxsimplex.estimators as es
warnings.simplefilter("ignore")
rng = np.random.default_rng(0)
X = rng.standard_normal((60, 100))
y = X[:, :4].mean(axis=1) + 0.1 * rng.standard_normal(60)
x, B = cp.Variable(100), cp.Variable((10, 10))
squares, cov = cp.sum_squares(X @ x - y) / 60, np.cov(X.T) + np.eye(100)
distance = cp.sum_squares(B - X[:10, :10])
counts = {basis: {"0": 60, "1": 40} for basis in "XYZ"}
def solve(objective, *constraints, **options):
    cs.solve(cp.Problem(cp.Minimize(objective), [cs.Simplex(x), *constraints]), **options)
began = time.perf_counter()
"""
CALLS = {
    "`neg_l2`": "solve(squares + 0.1 * cs.neg_l2(x))",
    "caps and rows": "solve(squares, x <= 0.1, X[0] @ x >= 0.5)",
    "CVaR": "solve(cp.cvar(X @ x, 0.9))",
    "Huber with an intercept": "solve(cp.sum(cp.huber(X @ x + cp.Variable() - y, 0.1)))",
    "`Cardinality`": "solve(cp.quad_form(x, cov), cs.Cardinality(x, 5))",
    "`Cardinality` under CVaR": "solve(cp.cvar(X @ x, 0.9), cs.Cardinality(x, 2))",
    "a proof": "solve(cp.quad_form(x, cov), cs.Cardinality(x, 2), gap=1e-4)",
    "`mixed_norm`": "cs.solve(cp.Problem(cp.Minimize(distance + cs.mixed_norm(B, 1))))",
    "`simplex_lstsq`": "cs.simplex_lstsq(X, y)",
    "`simplex_lstsq`, many targets": "cs.simplex_lstsq(X, X[:, :50] + 1)",
    "`mixture_weights`": "cs.mixture_weights(X**2)",
    "`SimplexRegression`": "es.SimplexRegression().fit(X, y)",
    "`MixtureDensity`": "es.MixtureDensity().fit(y)",
    "`StateTomography`": "es.StateTomography().fit_counts(counts, bit_order='big')",
    "`SparsePhaseRetrieval`": "es.SparsePhaseRetrieval().fit(X, X[:, 0] ** 2)",
    "`SparsePCA`": "es.SparsePCA().fit(X)",
}


def seconds_in_new_process(call, cache):
    code = f"{SETUP}{call}\nprint(time.perf_counter() - began)"
    environment = os.environ | {"NUMBA_CACHE_DIR": cache}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


@study
def compilation(rng):
    first, later = {}, {}
    for name, call in CALLS.items():
        with tempfile.TemporaryDirectory() as cache:
            first[name], later[name] = (seconds_in_new_process(call, cache) for _ in range(2))
        print(f"    {name}: {first[name]:.1f} s, then {later[name]:.2f} s", flush=True)
    listed = "; ".join(f"{name}, {seconds:.1f}" for name, seconds in first.items())
    yield (
        f"The first call on a new machine, in seconds: {listed}. In each later process it takes "
        f"at most {max(later.values()):.1f} s"
    )
