"""Descent on loss − Σ concavity · x², over only the variables that a solution uses.

That objective is quadratic too, with the Hessian H − 2 diag(concavity). The kernel gets a copy of
the face's Gram matrix with this shift, so the working set and its factor stay as they are.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices, entries_at
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.qp import hessian, kernel
from cvxsimplex.solvers.qp.standard_form import StandardForm
from cvxsimplex.solvers.qp.working_set import WorkingSet, variables_in_use


def minimize_on_face(
    form: StandardForm,
    working_set: WorkingSet,
    norms: Array,
    loss_gradient: Array,
    concavity: Coefficients,
    options: Options,
    leave_saddles: bool,
) -> Array | None:
    """The minimum; where the face is not convex None, or with `leave_saddles` a local minimum.

    Args:
        norms: The roots of the diagonal of the loss's Hessian in z.
        loss_gradient: In x, at the form's base.
    """
    places = variables_in_use(working_set.z, form.n_slacks, working_set.basis)
    variables = working_set.variables[places]
    z = working_set.z[places]
    if places.size == working_set.basis.size:  # nothing can move
        return form.point(variables, z)

    gram = working_set.gram[places, : working_set.variables.size].take(places, axis=1)
    _subtract_concavity(form, variables, concavity, gram)
    # The two parts of the diagonal may cancel, but their rounding errors add up.
    loss_norms = norms[variables]
    face_norms = np.sqrt(2 * loss_norms * loss_norms - gram.diagonal())
    linear = form.gradient_in_z(loss_gradient - 2 * concavity * form.base)[variables]
    rows = working_set.rows.take(places, axis=1)
    basis = np.searchsorted(places, working_set.basis)
    free = np.empty_like(places)
    factor = np.empty_like(gram)
    n_free = 0
    while True:
        status, n_free = kernel.minimize(
            gram, face_norms, linear, rows, form.rhs, form.lower[variables], form.upper[variables],
            z, basis, free, n_free, factor, working_set.scratch, not leave_saddles,
        )  # fmt: skip
        if status != kernel.UNFINISHED or options.expired:
            return None if status == kernel.INDEFINITE else form.point(variables, z)


def _subtract_concavity(
    form: StandardForm, variables: Indices, concavity: Coefficients, gram: Array
) -> None:
    n_slacks = form.n_slacks
    owners = form.owner[variables[n_slacks:] - n_slacks]
    curvature = -2 * concavity * form.unit**2
    if form.has_kinks:
        hessian.add_on_equal(gram[n_slacks:, n_slacks:], owners, owners, curvature)
    else:
        diagonal = gram.reshape(-1)[:: variables.size + 1]  # a view that can be written to
        diagonal[n_slacks:] += entries_at(curvature, owners)
