"""CVXPY's own tests of a solver, with every solve sent to us."""

import cvxpy as cp
import pytest
from cvxpy.tests import solver_test_helpers

import cvxsimplex  # noqa: F401  (it registers the method)

STANDARD_TESTS = [
    pytest.param(getattr(group, name), id=name)
    for title, group in vars(solver_test_helpers).items()
    if title.startswith("StandardTest")
    for name in vars(group)
    if name.startswith("test_")
]
pytestmark = pytest.mark.filterwarnings("ignore")


def passes(test, solver):
    try:
        test(solver)
    except Exception:
        return False
    return True


@pytest.mark.parametrize("solver", [None, "CLARABEL", "SCS", "HIGHS"])
@pytest.mark.parametrize("test", STANDARD_TESTS)
def test_we_pass_what_cvxpy_passes(test, solver, monkeypatch):
    if solver is None and test.__name__.endswith("bound_attr"):
        pytest.skip("it inspects CVXPY's own compilation for a named solver")
    free = [name for name in ("CLARABEL", "HIGHS", "SCS", "SCIP") if name in cp.installed_solvers()]
    if not any(passes(test, name) for name in (free if solver is None else [solver])):
        pytest.skip("CVXPY itself does not pass it")
    plain = cp.Problem.solve
    monkeypatch.setattr(
        cp.Problem, "solve", lambda problem, **options: plain(problem, method="cccp", **options)
    )
    test(solver)
