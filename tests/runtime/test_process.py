"""A solve leaves the user's process as it found it."""

import pickle
import shutil
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cvxpy as cp
import joblib
import numpy as np
import pytest
from references import A, in_new_process, maximise, minimise, regression

import cvxsimplex as cs
from cvxsimplex.conic.backend import Backend
from cvxsimplex.estimators import SimplexRegression


def under_a_hyperbola(limit):
    x = cp.Variable(3)
    return cs.solve(maximise(x[0], [cs.Simplex(x), x[0] ** 2 - x[1] ** 2 <= limit]))


@pytest.mark.promise("Warning filters and log levels", "Threads may solve")
def test_threads_on_the_dccp_route_keep_the_warning_filters():
    under_a_hyperbola(0.2)  # importing a library may add filters of its own
    before, limits = list(warnings.filters), np.linspace(0.1, 0.4, 8)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(under_a_hyperbola, limits))
    assert warnings.filters == before
    np.testing.assert_allclose([own.value for own in results], (1 + limits) / 2, atol=1e-5)


@pytest.mark.promise("Warning filters and log levels")
def test_log_levels_are_kept():
    printed = in_new_process("""
        import logging
        import cvxpy as cp
        loggers = [logging.getLogger(name) for name in ("", "dccp", "__cvxpy__")]
        for logger in loggers:
            logger.setLevel(7)
        import cvxsimplex as cs
        x = cp.Variable(2)
        print(cs.solve(cp.Problem(cp.Minimize(cp.norm(x - 0.1)), [cp.norm(x) >= 1])).route[:4])
        print([logger.level for logger in loggers])
    """)
    assert printed.splitlines() == ["dccp", "[7, 7, 7]"]


@pytest.mark.promise("may be forked after a solve")
@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_worker_does_not_hang():
    printed = in_new_process("""
        import multiprocessing
        import cvxpy as cp, numpy as np, cvxsimplex as cs

        def solve(seed):
            rng = np.random.default_rng(seed)
            B, z = cp.Variable((25, 25), symmetric=True), cp.Variable(20, boolean=True)
            loss = cp.sum(cp.abs(B - rng.random((25, 25)) / 25))
            problems = [
                cp.Problem(cp.Minimize(loss), [cs.Spectraplex(B)]),
                cp.Problem(cp.Maximize(rng.random(20) @ z), [rng.random(20) @ z <= 4]),
            ]
            return [cs.solve(problem).value for problem in problems]

        expected = solve(0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(pool.apply_async(solve, [0]).get(60) == expected)
    """)
    assert printed == "True"


@pytest.mark.promise("any of joblib's backends")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading", "loky"])
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_restarts_on_each_backend(backend, solver):
    (X, y, _), x = regression(3, 6, 25, s=5), cp.Variable(25)
    problem = minimise(cp.sum_squares(X @ x - y) + 0.3 * cs.neg_l2(x), [cs.Simplex(x)])
    expected = cs.solve(problem, solver=solver, starts=4)
    with joblib.parallel_config(backend):
        assert cs.solve(problem, solver=solver, starts=4, n_jobs=2) == expected


class PanicException(BaseException):
    """As Rust's bindings raise it."""


@pytest.mark.promise("fails or panics on every attempt", "gets the status `solver_error`")
def test_a_panic_is_a_solver_error(monkeypatch):
    x, cap, call = cp.Variable(3), cp.Parameter(value=0.4), Backend._call

    def panicking(*args):
        if cap.value == 0.4:
            raise PanicException
        return call(*args)

    monkeypatch.setattr(Backend, "_call", panicking)
    problem = minimise(cp.pnorm(x - A, 4), [cs.Simplex(x), x <= cap])
    with pytest.raises(cp.SolverError):
        cs.solve(problem)
    with pytest.warns(cs.LimitWarning, match="1 of the path's solves failed"):
        path = cs.path(problem, cap, [0.35, 0.4, 0.45])
    assert list(path.statuses) == ["optimal", "solver_error", "optimal"]
    np.testing.assert_allclose(path.solutions[:, 0], [0.35, np.nan, 0.45], atol=1e-6)


@pytest.mark.promise("can be pickled")
def test_pickles_within_one_version():
    (X, y, _), x = regression(0, 30, 10), cp.Variable(3)
    fitted = SimplexRegression().fit(X, y)
    problem = minimise(cp.sum_squares(x - A), [cs.Simplex(x)])
    cs.solve(problem)
    estimator, copied = pickle.loads(pickle.dumps((fitted, problem)))
    np.testing.assert_array_equal(estimator.predict(X), fitted.predict(X))
    assert cs.solve(copied).value == pytest.approx(0.01 / 3)


@pytest.fixture
def install(tmp_path):
    """A copy of the package with two more kernels, and a function that runs the outer one."""
    ignored = shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(Path(cs.__file__).parent, tmp_path / "cvxsimplex", ignore=ignored)
    header = "from cvxsimplex.runtime.jit import kernel\n"
    inner, outer = package / "solvers" / "inner.py", package / "solvers" / "caller.py"
    outer.write_text(f"{header}from .inner import inner\n@kernel\ndef outer(): return inner()")

    def run(answer, **environment):
        inner.write_text(f"{header}@kernel\ndef inner(): return {answer}")
        code = f"""
            import sys
            sys.path.insert(0, {str(tmp_path)!r})
            from cvxsimplex.solvers.caller import outer
            print(outer(), outer.stats.cache_path)
        """
        settings = {"PYTHONDONTWRITEBYTECODE": "1", "NUMBA_CACHE_DIR": "", **environment}
        return in_new_process(code, **settings).split(maxsplit=1)

    return package, run


@pytest.mark.promise("An upgrade never runs loops", "caches them beside the package")
def test_a_changed_kernel_recompiles_its_callers(install):
    package, run = install
    cache = str(package / "solvers" / "__pycache__")
    assert [run(1), run(2)] == [["1", cache], ["2", cache]]


@pytest.mark.promise("in `NUMBA_CACHE_DIR` if it is set", "If nothing is writable")
@pytest.mark.skipif(sys.platform != "linux", reason="sets the cache folder as Linux does")
def test_where_kernels_are_cached_otherwise(install, tmp_path):
    package, run = install
    blocked = package / "solvers" / "__pycache__"
    blocked.touch()  # no folder can be made where a file is
    assert run(1, NUMBA_CACHE_DIR=str(tmp_path / "set"))[1].startswith(str(tmp_path / "set"))
    assert run(1, XDG_CACHE_HOME=str(tmp_path / "user"))[1].startswith(str(tmp_path / "user"))
    assert run(1, XDG_CACHE_HOME=str(blocked)) == ["1", "None"]
