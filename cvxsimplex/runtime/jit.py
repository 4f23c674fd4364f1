"""The one way in which inner loops are compiled."""

import gc
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TypeVar

from numba import njit
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., object])

# Sums may be reordered, but infinite bounds and NaN checks must keep their meaning.
_OPTIONS = {
    "fastmath": {"reassoc", "contract", "nsz"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_DIGEST_LENGTH = 12  # hexadecimal digits


class _PauseCollector(event.Listener):
    """Python's collector takes a seventh of the time of compiling our kernels, and frees little."""

    _paused_for: object = None  # Numba compiles on one thread at a time

    def on_start(self, compilation: event.Event) -> None:
        dispatcher = compilation.data["dispatcher"]
        is_ours = str(dispatcher.py_func.__module__).startswith("cvxsimplex.")
        if is_ours and gc.isenabled():
            self._paused_for = compilation.data
            gc.disable()

    def on_end(self, compilation: event.Event) -> None:
        if compilation.data is self._paused_for:
            self._paused_for = None
            gc.enable()


event.register("numba:compile", _PauseCollector())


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
        return njit(cache=True, nogil=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return njit(nogil=True, **_OPTIONS, **options)(function)


def bare_kernel(function: Function) -> Function:
    """A `kernel` that allocates nothing, and so can skip reference counting on its arrays."""
    return kernel(function, _nrt=False)


def inner_kernel(function: Function) -> Function:
    """A `bare_kernel` for other kernels to call. From Python it runs uncompiled.

    So it needs no wrapper, and is not compiled again for each literal argument.
    """
    return register_jitable(**_OPTIONS, _nrt=False)(function)


def inlined_kernel(function: Function) -> Function:
    """A named part of a kernel. Numba pastes it into its caller, and does not compile it apart.

    So it costs no call, and may allocate only if its caller may. Each use is compiled anew, which
    makes an `inner_kernel` the better choice for a long function with several uses.
    """
    return kernel(function, inline="always")
