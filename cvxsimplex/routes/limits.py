"""Keeping a native solve within reach of Ctrl-C and the time limit."""

from collections.abc import Callable
from typing import TypeVar

from cvxsimplex.core.options import Options
from cvxsimplex.model.statement import Statement
from cvxsimplex.runtime.interrupt import interruptibly

Answer = TypeVar("Answer")

# From these numbers of entries, one product or eigendecomposition inside BLAS can take a second.
_LARGE_DATA = 2_000_000
_LARGE_VARIABLE = 200_000


def within_limits(call: Callable[[], Answer], statement: Statement, options: Options) -> Answer:
    """Run a native solver so that no long call into BLAS can hold up Ctrl-C or the deadline."""
    is_large = statement.space.size > _LARGE_VARIABLE or statement.largest_leaf > _LARGE_DATA
    may_change_thread = options.n_jobs == 1  # joblib's configuration belongs to this thread
    if is_large and may_change_thread:
        return interruptibly(call, options)
    return call()
