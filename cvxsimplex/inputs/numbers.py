"""Users' numbers and choices, checked."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from cvxsimplex.core.errors import InputError


def as_number(name: str, value: Any, *, zero_ok: bool = False) -> float:
    """Return a finite positive number, or a nonnegative one with `zero_ok`."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and 0 <= value < math.inf and (zero_ok or value > 0)):
        kind = "nonnegative" if zero_ok else "positive"
        raise InputError(f"{name} must be a finite {kind} number, not {value!r}.")
    return float(value)


def as_count(name: str, value: Any, least: int = 1) -> int:
    """Return a whole number of at least `least`; 3.0 counts as 3."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    whole = isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def as_choice(name: str, value: Any, choices: Any) -> str:
    """Return the one of `choices` that `value` spells, in any case."""
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
