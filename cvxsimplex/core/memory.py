"""The limit on working memory."""

import sys

from cvxsimplex.core.errors import InputError

GIB = 2**30
MAX_BYTES = 8 * GIB
_ALWAYS_ALLOWED = GIB // 4
_SHARE_OF_CAP = 0.75  # the interpreter and its libraries take the rest


def require_memory(what: str, n_bytes: float) -> None:
    """Refuse a job whose working arrays would pass 8 GiB, or most of the process's own cap."""
    if n_bytes <= _ALWAYS_ALLOWED:
        return
    limit = min(MAX_BYTES, _SHARE_OF_CAP * _process_cap())
    if n_bytes > limit:
        raise InputError(
            f"{what} needs about {n_bytes / GIB:.3g} GiB of memory, past the limit of "
            f"{limit / GIB:.3g} GiB; use a smaller problem."
        )


def _process_cap() -> float:
    if sys.platform == "win32":
        return float("inf")
    import resource

    caps = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((cap for cap in caps if cap != resource.RLIM_INFINITY), default=float("inf"))
