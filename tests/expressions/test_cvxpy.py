"""The undocumented behaviour of CVXPY and DCCP that the package relies on."""

import copy
import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from references import A

import cvxsimplex as cs
from cvxsimplex.expressions import internals as cx
from cvxsimplex.model import writeback
from cvxsimplex.model.statement import Statement


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS", "OSQP", "HIGHS"])
def test_a_set_survives_every_reduction(solver):
    x = cp.Variable(3)
    simplex = cs.Simplex(x)
    cp.Problem(cp.Minimize(cp.sum_squares(x - [1, 0.3, -1])), [simplex]).solve(solver=solver)
    np.testing.assert_allclose(x.value, [0.85, 0.15, 0], atol=1e-4)
    np.testing.assert_allclose(
        [simplex.sum_dual, *simplex.nonneg_dual], [0.3, 0, 0, 2.3], atol=1e-3
    )


@pytest.mark.parametrize("ignore_dpp", [False, True])
def test_a_set_survives_the_replacement_of_parameters(ignore_dpp):
    x, total = cp.Variable(3), cp.Parameter(pos=True)
    problem = cp.Problem(cp.Maximize(x[0]), [cs.Simplex(x, total)])
    for total.value in (2, 5):
        assert problem.solve(solver="CLARABEL", ignore_dpp=ignore_dpp) == pytest.approx(total.value)


def test_two_linear_atoms_on_one_variable_stay_apart():
    B = cp.Variable((2, 2), symmetric=True)
    objective = cp.Maximize(
        3 * cs.pauli_expectations(B, ["X"])[0] + 4 * cs.pauli_expectations(B, ["Z"])[0]
    )
    assert cp.Problem(objective, [cs.Spectraplex(B)]).solve(solver="CLARABEL") == pytest.approx(5)


def test_a_product_with_zero_counts_as_affine():
    assert (0 * cp.sum_squares(cp.Variable(2))).is_affine()


def test_atom_gradients_are_transposed_and_in_column_order():
    M = np.array([[1.0, 2], [3, 4]])
    (gradient,) = cx.atom_gradients(cp.max(cp.Variable((2, 2)), axis=0), [M])
    np.testing.assert_array_equal(gradient.toarray(), [[0, 0], [1, 0], [0, 0], [0, 1]])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_problems_can_be_copied(duplicate):
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - A)), [cs.Simplex(x), cs.Cardinality(x, 2)])
    assert cs.solve(duplicate(problem)).value == pytest.approx(0.03) and x.value is None


def test_importing_loads_nothing_heavy():
    heavy = {"numba", "sklearn", "matplotlib", "dccp"}
    code = f"import sys, cvxsimplex; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_plain_solve_ends_by_unpacking():
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(x - A)))
    problem.solve(solver="CLARABEL")
    assert writeback.starting_point(Statement(problem), warm_start=False) is None
    x.value[0] = 1.0  # in place
    assert writeback.starting_point(Statement(problem), warm_start=False)[0] == 1


@pytest.mark.parametrize("solver", ["HIGHS", "SCIPY", "SCIP"])
def test_no_solver_is_given_bounds_that_cvxpy_derived(solver):
    if solver not in cp.installed_solvers():
        pytest.skip(f"needs {solver}")
    x = cp.Variable(3, bounds=[0, 1])
    problem = cp.Problem(cp.Minimize(cp.norm1(2 * (np.eye(3) @ x) - A)))
    data = problem.get_problem_data(cx.solver_interface(solver, problem))[0]
    assert data.get("lower_bounds") is None and data.get("upper_bounds") is None


def test_a_tiny_matrix_counts_as_both_positive_and_negative():
    form = cp.quad_form(cp.Variable(2), 1e-12 * np.array([[2.0, 1], [1, 3]]))
    assert form.is_convex() and form.is_concave()


def test_the_mask_of_discrete_entries():
    Z = cp.Variable((2, 2), boolean=[(0, 0)], integer=[(1, 1)])
    masks = [cx.discrete_entries(Z, kind) for kind in ("boolean", "integer")]
    cp.Problem(cp.Maximize(cp.sum(Z)), [Z <= 2.5]).solve(solver="HIGHS")
    np.testing.assert_array_equal(masks, [Z.value == 1, Z.value == 2])


def test_an_atoms_own_domain_leaves_out_its_arguments():
    assert len(cx.atom_domain(cp.log(cp.sqrt(cp.Variable())))) == 1
