"""Warnings for users, and the signals that solvers send to their callers."""

import math
import os
import sys
import warnings
from typing import Any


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
        self, status: str, message: str = "", *, certificate: Any = None, is_proved: bool = False
    ) -> None:
        super().__init__(status, message)
        self.status = status
        self.message = message
        self.certificate = certificate
        self.is_proved = is_proved
        self.point: Any = None
        self.value = -math.inf if status.startswith("unbounded") else math.inf


class OutOfTime(NoSolution):
    """The time limit passed before there was a point to return."""

    def __init__(self) -> None:
        super().__init__("user_limit", "Time ran out before a feasible point was found.")
        self.args = ()


class EmptyDantzigSet(NoSolution):
    """`least` is the least radius that is feasible, rounded up."""

    def __init__(self, radius: float, least: float, **evidence: Any) -> None:
        self.least = float(f"{least * (1 + 1e-6):.7g}")
        message = f"The Dantzig set is empty at lam = {radius:.6g}; "
        message += f"the least feasible lam is {self.least}."
        super().__init__("infeasible", message, **evidence)
        self.args = radius, least


class Declined(Exception):
    """A route cannot account for the whole problem; the text says why."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the user's own line, however deep in the package the cause is found."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
