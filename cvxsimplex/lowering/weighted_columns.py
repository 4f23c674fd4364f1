"""Lowering many simplices whose residuals have weights or gaps, or whose entries have bounds."""

from dataclasses import dataclass, replace

import numpy as np

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.core.errors import Declined
from cvxsimplex.expressions.affine import Affine
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.entrywise import entrywise
from cvxsimplex.expressions.quadratics import QuadraticSum
from cvxsimplex.lowering.columns import DesignTerm, ManySimplices


@dataclass(frozen=True)
class WeightedQuadratic:
    """Σ row_weights · (design x − targets)² + ridge · ‖x‖² + linears · x, + constant.

    The sum is over the simplices. Each has a row of `targets`, of `linears` and, unless there is
    one for all, of `row_weights`.
    """

    design: Array
    targets: Array
    row_weights: Array
    ridge: float
    linears: Array
    constant: float

    @classmethod
    def of(
        cls, terms: list[DesignTerm], rest: QuadraticSum, simplices: ManySimplices
    ) -> "WeightedQuadratic":
        if not terms or rest.concavity.any():
            raise Declined("simplices with weights or bounds need a convex least-squares loss")
        readings = [_by_entry(term) for term in terms]
        axis = simplices.axis
        row_weights = np.hstack([np.moveaxis(weights, axis, -1) for weights, _, _ in readings])
        is_shared = (row_weights == row_weights[0]).all()
        return cls(
            design=np.vstack([dense(term.design) for term in terms]),
            targets=np.hstack([np.moveaxis(targets, axis, -1) for _, targets, _ in readings]),
            row_weights=row_weights[:1] if is_shared else row_weights,
            ridge=float(rest.squares),
            linears=simplices.as_rows(rest.linear + np.zeros(simplices.system.lower.size)),
            constant=rest.constant + sum(constant for _, _, constant in readings),
        )

    def shifted(self, floors: Array) -> "WeightedQuadratic":
        """The same function, of x − floors."""
        at_floors = np.sum((self.linears + self.ridge * floors) @ floors)
        return replace(
            self,
            targets=self.targets - self.design @ floors,
            linears=self.linears + 2 * self.ridge * floors,
            constant=self.constant + float(at_floors),
        )


def _by_entry(term: DesignTerm) -> tuple[Array, Array, float]:
    """The term as Σ weights · (product − targets)² + constant, over the product's entries."""
    entries = entrywise(Affine(term.of_product, term.offset, []))
    if entries is None:
        raise Declined(f"{describe(term.summand.atom)} mixes the residuals of the simplices")
    places, slopes = entries
    outer = np.broadcast_to(term.summand.weights, slopes.shape)
    size = term.product.size
    weights = np.bincount(places, outer * slopes**2, size)
    moments = np.bincount(places, -outer * slopes * term.offset, size)
    targets = np.divide(moments, weights, out=np.zeros(size), where=weights > 0)
    constant = float(outer @ (slopes * targets[places] + term.offset) ** 2)
    return weights.reshape(term.product.shape), targets.reshape(term.product.shape), constant
