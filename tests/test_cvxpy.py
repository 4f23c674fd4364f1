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
from cvxsimplex.modeling import internals as cx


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
