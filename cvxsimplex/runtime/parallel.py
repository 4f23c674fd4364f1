"""Independent jobs, with the same results for any number of workers."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Any, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class _OneBlasThread:
    """A context without threaded BLAS, whose rounding depends on the number of threads.

    The setting is the whole process's. So the first thread in sets it, and the last out restores.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._pools: Any = None

    def __enter__(self) -> None:
        from threadpoolctl import ThreadpoolController

        with self._lock:
            if not self._users:
                self._pools = self._pools or ThreadpoolController()
                self._limit = self._pools.limit(limits=1, user_api="blas")
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


_one_blas_thread = _OneBlasThread()


def _run(function: Callable[[Item], Answer], item: Item) -> Answer:
    with _one_blas_thread:
        return function(item)


def progress(items: Iterable[Item], label: str | None, total: int | None = None) -> Iterable[Item]:
    """Show a progress bar over `items`, unless `label` is None."""
    if label is None:
        return items
    from tqdm.auto import tqdm

    return tqdm(items, desc=label, total=total)


def run_jobs(
    function: Callable[[Item], Answer],
    items: Sequence[Item] | range,
    n_jobs: int | None,
    label: str | None = None,
    goes_on: Callable[[Any], bool] = lambda item: True,
    **backend_hints: str,
) -> Iterator[Answer]:
    """Yield `function(item)` in order, computed on joblib's current backend, while `goes_on`."""
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    streams = get_active_backend(**backend_hints)[0].supports_return_generator
    with _one_blas_thread:
        pool = Parallel(n_jobs, return_as="generator" if streams else "list", **backend_hints)
        answers = pool(delayed(_run)(function, item) for item in takewhile(goes_on, items))
        yield from progress(answers, label, len(items))
