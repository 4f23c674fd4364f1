"""The one way in which inner loops are compiled."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered, but infinite bounds and NaN checks must keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
_DIGEST_LENGTH = 12  # hexadecimal digits


@cache
def _source_digest() -> str:
    """A hash of every file from which a kernel can take code, a constant or an option."""
    this_file = Path(__file__)
    solver_files = sorted((this_file.parents[1] / "solvers").rglob("*.py"))
    source = b"".join(file.read_bytes() for file in [this_file, *solver_files])
    return hashlib.sha256(source).hexdigest()[:_DIGEST_LENGTH]


def kernel(function: Function, **options: object) -> Function:
    """Compile on first use, cache on disk, and release the GIL."""
    # Numba watches only the file that defines a kernel, but names the cache after the function.
    function.__qualname__ += f"_{_source_digest()}"
    try:
        return njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return njit(**_OPTIONS, **options)(function)


def inner_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so can skip reference counting on its arrays."""
    return kernel(function, _nrt=False)


def inlined_kernel(function: Function) -> Function:
    """A named part of a kernel. Numba pastes it into its caller, and does not compile it apart.

    So it costs no call, and may allocate only if its caller may. Each use is compiled anew, which
    makes an `inner_kernel` the better choice for a long function with several uses.
    """
    return kernel(function, inline="always")
