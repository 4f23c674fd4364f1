"""Algorithm 1 of the mixed-norm poster, for min loss(UVᵀ) + λ Σₖ θ(uₖ, vₖ).

With Z = −∇loss(UVᵀ), repeat:

1. Descend on U and V towards a point where ⟨Z, uₖvₖᵀ⟩ = λ θ(uₖ, vₖ) for every k.
2. Look for an atom with ⟨Z, uvᵀ⟩ > λ θ(u, v), and stop if none is found.
3. Add t · uvᵀ, which raises the rank by one. With c the loss's curvature along uvᵀ, the size is
   t = (⟨Z, uvᵀ⟩ − λ θ(u, v)) / c, halved until the objective falls.

Step 2 is a heuristic, so the value is an upper bound on the minimum even where the status is
optimal. Step 1 is kept short for as long as step 2 keeps finding atoms.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.mixed_norm import Atom, cost, joined, no_factors
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Factors, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.factored.descent import descend
from cvxsimplex.solvers.factored.gradients import NegativeGradient
from cvxsimplex.solvers.factored.problem import FactoredProblem
from cvxsimplex.solvers.factored.second_order import violating_atom

_FINAL_ROUNDS = 20  # of descent, once no atom is found; there is one round otherwise

_MAX_HALVINGS = 60
_LEAST_SHARE = 1e-6  # of the trial size, where an exponential overstates the curvature
_UNBOUNDED = 1e100  # an objective under minus this is falling without end

# Near a solution of high rank, ever smaller atoms keep coming, and gain little.
_STALL_WINDOW = 5  # iterations
_STALL_GAIN = 1e-4  # of the penalty, over that window


def minimize(problem: FactoredProblem, options: Options, start: Factors | None = None) -> Solution:
    """Start from B = 0 by default. The solution's point is empty; its `factors` are the answer.

    Raises:
        Declined: If the objective seems to fall without end.
    """
    atoms = problem.atoms(start or no_factors(problem.loss.shape))
    history: list[float] = []
    status = Status.USER_LIMIT
    is_final = False
    for _ in range(options.max_iter):
        with np.errstate(over="ignore", invalid="ignore"):  # trial steps may overflow
            atoms, is_critical = descend(problem, atoms, options, _FINAL_ROUNDS if is_final else 1)
        loss, Z = problem.loss.at(*problem.factors(atoms))
        penalty = problem.penalty.value(atoms)
        history.append(loss + penalty)
        options.report("rank %d, objective %.6g", len(atoms), history[-1])
        if not history[-1] > -_UNBOUNDED:
            raise Declined("the problem may be unbounded")
        if options.expired:
            break
        has_stalled = _has_stalled(history, penalty)
        new_atom = None if has_stalled else violating_atom(problem, atoms, Z, options.tol)
        if new_atom is not None:
            atoms = _with_atom(problem, atoms, new_atom, loss, Z)
            is_final = False
        elif is_critical or is_final:
            status = Status.OPTIMAL
            break
        else:
            is_final = True
    value = problem.objective(atoms)
    history[-1] = value
    return Solution(np.empty(0), value, status, history, factors=problem.factors(atoms))


def _has_stalled(history: list[float], penalty: float) -> bool:
    if len(history) <= _STALL_WINDOW:
        return False
    return history[-1 - _STALL_WINDOW] - history[-1] <= _STALL_GAIN * penalty


def _with_atom(
    problem: FactoredProblem, atoms: Array, new_atom: Atom, loss: float, Z: NegativeGradient
) -> Array:
    """Step 3. Z at a trial size gives the curvature, and does so exactly for a quadratic."""
    factors = problem.factors(atoms)
    u, v = new_atom.factors
    price = problem.lam * cost((u, v), problem.gamma)
    rate_of_fall = inner(u, Z @ v)
    size = abs(loss) / rate_of_fall or 1.0

    def loss_at(size: float) -> tuple[float, NegativeGradient]:
        with np.errstate(over="ignore", invalid="ignore"):
            return problem.loss.at(*joined([factors, (size * u, v)]))

    for _ in range(_MAX_HALVINGS):
        trial_loss, trial_Z = loss_at(size)
        if np.isfinite(trial_loss):
            break
        size /= 2
    curvature = (rate_of_fall - inner(u, trial_Z @ v)) / size
    if curvature > 0:
        size = max((rate_of_fall - price) / curvature, _LEAST_SHARE * size)
    for _ in range(_MAX_HALVINGS):
        if loss_at(size)[0] + size * price < loss:
            break
        size /= 2
    root = np.sqrt(size)
    return problem.atoms(joined([factors, (root * u, root * v)]))
