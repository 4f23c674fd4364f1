"""Independent jobs, with the same results for any number of workers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A context without threaded BLAS, whose rounding depends on the number of threads."""
    return _thread_pools().limit(limits=1, user_api="blas")


def _run(function: Callable[[Item], Answer], item: Item) -> Answer:
    with one_blas_thread():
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
    **backend_hints: str,
) -> Iterator[Answer]:
    """Yield `function(item)` in order, computed on joblib's current backend."""
    from joblib import Parallel, delayed

    with one_blas_thread():
        pool = Parallel(n_jobs, return_as="generator", **backend_hints)
        answers = pool(delayed(_run)(function, item) for item in items)
        yield from progress(answers, label, len(items))
