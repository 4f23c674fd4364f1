"""Proximal gradient descent on the factors, with no new atoms.

    (U, V) ← prox of the penalty at (U + α ZV, V + α ZᵀU),    Z = −∇loss(UVᵀ)

Its limit is first-order critical: ⟨Z, uₖvₖᵀ⟩ = λ θ(uₖ, vₖ) for each atom. A round takes a few
steps on all the entries, which lets the support change, and then many more. For bilinear
measurements, those are taken on the support alone, since a step costs in proportion to its size.
"""

from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array, norm
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.factored.problem import FactoredProblem
from cvxsimplex.solvers.first_order import projected_gradient

_STEPS_ON_ALL_ENTRIES = 3
_STEPS_ON_SUPPORT = 80
_STATIONARY = 10  # times tol: the proximal gradient's length, relative to the loss's gradient
_NEGLIGIBLE = 1e-9  # of the largest atom's Frobenius norm
_PARALLEL = 1 - 1e-9  # the cosine above which two atoms are merged


def descend(
    problem: FactoredProblem, atoms: Array, options: Options, max_rounds: int
) -> tuple[Array, bool]:
    """Return the point reached, and whether it is first-order critical."""
    for _ in range(max_rounds):
        if len(atoms) == 0:
            return atoms, True
        if options.expired:
            return atoms, False
        atoms, is_critical = _proximal_steps(problem, atoms, options, _STEPS_ON_ALL_ENTRIES)
        if is_critical:
            return _pruned(problem, atoms), True
        atoms = _pruned(problem, _steps_on_support(problem, atoms, options))
    return atoms, False


def _steps_on_support(problem: FactoredProblem, atoms: Array, options: Options) -> Array:
    """This may overwrite `atoms`. A loss that cannot be restricted uses all entries."""
    rows, columns = (np.count_nonzero(factor, axis=1) > 0 for factor in problem.factors(atoms))
    if problem.loss.is_hermitian:
        rows = columns = rows | columns
    if not (problem.loss.can_be_restricted and rows.any() and columns.any()):
        moved, _ = _proximal_steps(problem, atoms, options, _STEPS_ON_SUPPORT)
        return moved
    restricted = replace(problem, loss=problem.loss.restrict(rows, columns))
    support = rows if problem.is_psd else np.append(rows, columns)
    atoms[:, support], _ = _proximal_steps(
        restricted, atoms[:, support], options, _STEPS_ON_SUPPORT
    )
    return atoms


def _proximal_steps(
    problem: FactoredProblem, atoms: Array, options: Options, max_steps: int
) -> tuple[Array, bool]:
    """Return a point that is no worse, and whether the steps converged."""

    def is_stationary(iterate: projected_gradient.Iterate) -> bool:
        return iterate.stationarity <= _STATIONARY * options.tol * norm(iterate.gradient)

    function = problem.objective_and_gradient
    first = projected_gradient.begin(function, atoms)
    last, has_converged = projected_gradient.descend(
        function, problem.penalty, first, is_stationary, options, max_steps
    )
    best = first if first.value < last.value else last
    return best.point, has_converged


def _pruned(problem: FactoredProblem, atoms: Array) -> Array:
    """Without negligible atoms, and with parallel ones merged into the first of them."""
    U, V = problem.factors(atoms)
    norms = np.linalg.norm(U, axis=0) * np.linalg.norm(V, axis=0)
    is_kept = norms > _NEGLIGIBLE * norms.max()
    U = U[:, is_kept]
    V = V[:, is_kept]
    norms = norms[is_kept]
    if norms.size > 1:
        cosines = ((U.conj().T @ U) * (V.T @ V.conj())).real / np.outer(norms, norms)
        first_parallel = (cosines > _PARALLEL).argmax(axis=0)
        merged_norms = np.bincount(first_parallel, norms, norms.size)
        scales = np.sqrt(merged_norms / norms)
        U = U * scales
        V = V * scales
    return problem.atoms((U, V))
