"""Users' numbers and choices, checked."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from cvxsimplex.core.errors import InputError


def as_number(name: str, value: object, *, zero_ok: bool = False) -> float:
    """Return a finite positive number, or a nonnegative one with `zero_ok`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Real) and not isinstance(value, bool):
        is_too_small = value < 0 if zero_ok else value <= 0
        if value < math.inf and not is_too_small:  # NaN fails the first test
            return float(value)
    kind = "nonnegative" if zero_ok else "positive"
    raise InputError(f"{name} must be a finite {kind} number, not {value!r}.")


def as_count(name: str, value: object, least: int = 1) -> int:
    """Return a whole number of at least `least`; 3.0 counts as 3."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Real) and not isinstance(value, bool):
        is_whole = isinstance(value, Integral) or float(value).is_integer()
        if is_whole and not value < least:
            return int(value)  # type: ignore[call-overload]  # the stubs give Real no __int__
    raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def as_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return the one of `choices` that `value` spells, in any case."""
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
