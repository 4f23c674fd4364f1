"""The one way in which inner loops are compiled."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, but infinite bounds and NaN checks must keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


@cache
def _source_digest() -> str:
    """A hash of every file from which a kernel can take code, a constant or an option."""
    sources = [Path(__file__), *sorted((Path(__file__).parents[1] / "solvers").rglob("*.py"))]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def kernel(function: Function, **options: Any) -> Function:
    """Compile on first use, cache on disk, and release the GIL."""
    # Numba watches only the kernel's own file, but it names the cache after the function.
    function.__qualname__ += f"_{_source_digest()}"
    try:
        return njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return njit(**_OPTIONS, **options)(function)


def inner_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so can skip reference counting on its arrays."""
    return kernel(function, _nrt=False)
