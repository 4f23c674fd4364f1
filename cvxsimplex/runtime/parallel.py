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
        self._n_threads_inside = 0
        self._controller: Any = None  # threadpoolctl's, made on first use since that takes a while

    def __enter__(self) -> None:
        from threadpoolctl import ThreadpoolController

        with self._lock:
            if not self._n_threads_inside:
                self._controller = self._controller or ThreadpoolController()
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._n_threads_inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_threads_inside -= 1
            if not self._n_threads_inside:
                self._limit.restore_original_limits()


_one_blas_thread = _OneBlasThread()


def _run_job(function: Callable[[Item], Answer], item: Item) -> Answer:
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
    items: Sequence[Item],
    n_jobs: int | None,
    label: str | None = None,
    goes_on: Callable[[Item], bool] = lambda item: True,
    **backend_hints: str,
) -> Iterator[Answer]:
    """Yield `function(item)` in order, computed on joblib's current backend, while `goes_on`.

    Args:
        label: Of the progress bar; None for no bar.
        goes_on: Is asked before each item is handed out, which may be well ahead of the answers.
        backend_hints: joblib's `prefer` or `require`.
    """
    from joblib import Parallel, delayed
    from joblib.parallel import get_active_backend

    backend, _ = get_active_backend(**backend_hints)
    return_as = "generator" if backend.supports_return_generator else "list"
    with _one_blas_thread:
        pool = Parallel(n_jobs, return_as=return_as, **backend_hints)
        answers = pool(delayed(_run_job)(function, item) for item in takewhile(goes_on, items))
        yield from progress(answers, label, len(items))
