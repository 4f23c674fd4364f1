"""A problem as plain arrays."""

from dataclasses import dataclass
from typing import Any

from cvxsimplex.core.domains import Domain
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.limits import Limits
from cvxsimplex.core.penalties import NegativeSquares, Penalty
from cvxsimplex.core.quadratic import Quadratic


@dataclass(frozen=True, eq=False)
class GradientBall:
    """The Dantzig condition ‖∇risk(x)‖ ≤ radius, in the ℓ∞ or the spectral norm."""

    risk: Quadratic
    radius: float


@dataclass(frozen=True, eq=False)
class Model:
    """Minimise loss + Σ penalties + peak over the domain, within every limit that is given.

    Attributes:
        peak: ``(a, b)`` for the term a / max(x) − b · max(x).
        max_size: A limit on the nonzeros or the rank.
        min_weight: The least value of a nonzero entry.
    """

    loss: Any
    domain: Domain
    penalties: tuple[Penalty, ...] = ()
    limits: Limits | None = None
    ball: GradientBall | None = None
    peak: tuple[float, float] | None = None
    max_size: int | None = None
    min_weight: float = 0.0

    def objective(self, x: Array) -> float:
        return self.loss.value(x) + self.surcharge(x)

    def surcharge(self, x: Array) -> float:
        """The objective without the loss."""
        value = sum(penalty.value(x) for penalty in self.penalties)
        if self.limits is not None:
            value += self.limits.cost(x)
        if self.peak is not None:
            value += self.peak[0] / x.max() - self.peak[1] * x.max()
        return float(value)

    def slope(self, x: Array | None) -> Any:
        """The slope of the penalties at `x`; zero at None, which leaves the convex part."""
        return 0.0 if x is None else sum(penalty.slope(x) for penalty in self.penalties)

    @property
    def squares_weight(self) -> Any:
        """The w for which the penalties are −Σ w · x², or None if they are something else."""
        weights = [p.weight for p in self.penalties if isinstance(p, NegativeSquares)]
        return sum(weights) if len(weights) == len(self.penalties) else None
