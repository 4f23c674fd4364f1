"""The one way in which inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, but infinite bounds and NaN checks must keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, cache on disk, and release the GIL."""
    try:
        return njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return njit(**_OPTIONS, **options)(function)


def inner_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so can skip reference counting on its arrays."""
    return kernel(function, _nrt=False)
