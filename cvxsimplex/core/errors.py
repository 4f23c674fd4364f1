"""Warnings for users, and the signals that solvers send to their callers."""

import math
import os
import sys
import warnings

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Duals, Multipliers
from cvxsimplex.core.status import Status

_ROUND_UP = 1e-6  # more than printing seven digits can take off


class LimitWarning(UserWarning):
    """A solve stopped at its iteration or time limit."""


class ModelWarning(UserWarning):
    """The model or the fit is probably not what its author meant."""


class InputError(ValueError):
    """The user's model or data is at fault, so no other route would do better."""


class NoSolution(Exception):
    """A claim that the problem is infeasible or unbounded, or a solve that found no point.

    Attributes:
        certificate: Multipliers under which the constraints add up to a contradiction.
        is_proved: Whether the claim rests on counting, or was confirmed on the unscaled model.
        point: For an unbounded problem, a feasible point.
    """

    def __init__(
        self,
        status: Status,
        message: str = "",
        *,
        certificate: Multipliers | Duals | None = None,
        is_proved: bool = False,
    ) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message
        self.certificate = certificate
        self.is_proved = is_proved
        self.point: Array | None = None

    @property
    def is_unbounded(self) -> bool:
        """Whether the claim is of no minimum, as opposed to no point."""
        return self.status in (Status.UNBOUNDED, Status.DIVERGED)

    @property
    def value(self) -> float:
        return -math.inf if self.is_unbounded else math.inf


class OutOfTime(NoSolution):
    """The time limit passed before there was a point to return."""

    def __init__(self) -> None:
        super().__init__(Status.USER_LIMIT, "Time ran out before a feasible point was found.")
        self.args = ()


class EmptyDantzigSet(NoSolution):
    """`least` is the least radius that is feasible, rounded up."""

    def __init__(
        self,
        radius: float,
        least: float,
        *,
        certificate: Multipliers | Duals | None = None,
        is_proved: bool = False,
    ) -> None:
        self.least = float(f"{least * (1 + _ROUND_UP):.7g}")
        message = (
            f"The Dantzig set is empty at lam = {radius:.6g}; "
            f"the least feasible lam is {self.least}."
        )
        super().__init__(Status.INFEASIBLE, message, certificate=certificate, is_proved=is_proved)
        self.args = radius, least


class Declined(Exception):
    """A route cannot account for the whole problem; the text says why."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the package the cause is found."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
