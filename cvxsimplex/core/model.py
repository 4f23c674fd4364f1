"""A problem as plain arrays."""

from dataclasses import dataclass
from typing import Any

from cvxsimplex.core.domains import Domain, inner
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.limits import Limits
from cvxsimplex.core.penalties import NegativeSquares, Penalty
from cvxsimplex.core.quadratic import LeastSquares, Quadratic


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
        inverse_squares: The weight of the term 1 / ‖x‖².
        equalities: On the spectraplex, measurements that must equal their targets.
        max_size: A limit on the nonzeros or the rank.
        min_weight: The least value of a nonzero entry.
    """

    loss: Any
    domain: Domain
    penalties: tuple[Penalty, ...] = ()
    limits: Limits | None = None
    ball: GradientBall | None = None
    peak: tuple[float, float] | None = None
    inverse_squares: float = 0.0
    equalities: tuple[LeastSquares, ...] = ()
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
        if self.inverse_squares:
            value += self.inverse_squares / inner(x, x)
        return float(value)

    @property
    def is_plain(self) -> bool:
        """Whether every point of the domain is feasible."""
        return self.limits is None and self.ball is None and not self.equalities

    def has_set_of(self, other: "Model") -> bool:
        own, its = ((m.domain, m.limits, m.ball, m.equalities, m.max_size) for m in (self, other))
        return own == its

    def slope(self, x: Array | None) -> Any:
        """The slope of the penalties at `x`; zero at None, which leaves the convex part."""
        return 0.0 if x is None else sum(penalty.slope(x) for penalty in self.penalties)

    @property
    def squares_weight(self) -> Any:
        """The w for which the penalties are −Σ w · x², or None if they are something else."""
        weights = [p.weight for p in self.penalties if isinstance(p, NegativeSquares)]
        return sum(weights) if len(weights) == len(self.penalties) else None
