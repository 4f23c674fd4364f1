"""Sums and multiples of the losses of a vector."""

from dataclasses import dataclass, replace
from typing import final

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.losses import Composite, Loss
from cvxsimplex.core.piecewise import Piecewise, PiecewiseTerm
from cvxsimplex.core.quadratic import Quadratic


@final
@dataclass(frozen=True, eq=False)
class LossSum:
    """The `Loss` Σ links + Σ pieces + quadratic. The links have no rest of their own."""

    links: tuple[Composite, ...] = ()
    pieces: tuple[PiecewiseTerm, ...] = ()
    quadratic: Quadratic = Quadratic()

    @classmethod
    def of(cls, loss: Loss) -> "LossSum":
        if isinstance(loss, Quadratic):
            return cls(quadratic=loss)
        if isinstance(loss, Piecewise):
            return cls(pieces=loss.terms, quadratic=loss.rest)
        if isinstance(loss, Composite):
            return cls(links=(replace(loss, rest=Quadratic()),), quadratic=loss.rest)
        assert isinstance(loss, LossSum)
        return loss

    @property
    def without_links(self) -> Quadratic | Piecewise:
        return Piecewise(self.pieces, self.quadratic) if self.pieces else self.quadratic

    def simplest(self) -> Loss:
        """The same function, as a `Quadratic` or a `Piecewise` if it is one."""
        return self if self.links else self.without_links

    def plus(self, loss: Loss) -> "LossSum":
        other = LossSum.of(loss)
        quadratic = self.quadratic.plus(other.quadratic)
        return LossSum(self.links + other.links, self.pieces + other.pieces, quadratic)

    def times(self, factor: float) -> "LossSum":
        """For a factor that is not negative."""
        if factor == 0:
            return LossSum()
        return LossSum(
            tuple(replace(link, weights=factor * link.weights) for link in self.links),
            tuple(piece.times(factor) for piece in self.pieces),
            self.quadratic.times(factor),
        )

    def value(self, x: Array) -> float:
        return self.without_links.value(x) + sum(link.value(x) for link in self.links)

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.without_links.value_and_gradient(x)
        for link in self.links:
            link_value, link_gradient = link.value_and_gradient(x)
            value += link_value
            gradient = gradient + link_gradient
        return value, gradient

    def gradient(self, x: Array) -> Array:
        return self.value_and_gradient(x)[1]

    def subgradient(self, x: Array, derivatives: Array) -> Array:
        """The one for which the pieces' rows, in order, have these derivatives."""
        gradient = replace(self, pieces=()).gradient(x)
        for piece in self.pieces:
            of_piece, derivatives = np.split(derivatives, [piece.offset.size])
            gradient = gradient + piece.design.adjoint(of_piece)
        return gradient

    def restrict(self, support: Indices) -> "LossSum":
        links = tuple(link.restrict(support) for link in self.links)
        return LossSum(links).plus(self.without_links.restrict(support))

    def quadratic_model(self, x: Array) -> Quadratic:
        model = self.without_links.quadratic_model(x)
        for link in self.links:
            model = model.plus(link.quadratic_model(x))
        return model
