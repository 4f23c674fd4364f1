import numpy as np
import pytest

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer.multistart import Multistart


def scripted(values, **settings):
    """Descents with these values, where None finds no point; and the list of those that ran."""
    ran = []

    def descend(number, rng):
        ran.append(number)
        if values[number] is None:
            raise NoSolution(Status.NOT_FOUND)
        return Solution(np.array([number]), values[number], lower_bound=-np.inf if number else 0.5)

    return Multistart(descend, Options(), **settings), ran


def test_the_best_descent_keeps_the_first_ones_bound():
    starts, _ = scripted([3.0, None, 1.0, 0.95, 2.0], tolerance=0.1)
    best = starts.improve(starts.first(), 5)
    assert (best.point[0], best.value, best.lower_bound) == (2, 1.0, 0.5)


def test_it_stops_at_a_value_that_is_good_enough():
    starts, ran = scripted([3.0, 1.0, 0.0, 0.0], good_enough=1.5)
    assert starts.improve(starts.first(), 4).value == 1.0 and ran == [0, 1]


@pytest.mark.parametrize("values, n_run", [([5.0, 1.0, 1.0], 1), ([None, 5.0, 1.0], 2)])
def test_patience_goes_only_as_far_as_a_first_point(values, n_run):
    starts, ran = scripted(values)
    assert starts.improve(starts.first(), 1, patience=3).value == 5.0 and len(ran) == n_run
