"""Spreading long jobs over this machine's cores or a Dask cluster, with a progress bar."""

import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ..errors import StreamverError

T = TypeVar("T")
R = TypeVar("R")


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    """Show a bar while `items` are consumed, if someone is watching."""
    bar: Iterable[T] = tqdm(items, label, total, leave=False, disable=None)
    return bar


@dataclass(frozen=True)
class Workers:
    """Runs jobs and returns their results in order, so that where they ran does not matter."""

    executor: Executor | None = None  # None: in this process

    def map(self, job: Callable[[T], R], items: Sequence[T], label: str) -> Iterable[R]:
        """Yield `job(item)` for each item. Both must pickle."""
        results = self.executor.map(job, items) if self.executor else map(job, items)
        return progress(results, label, len(items))


@contextmanager
def workers(cluster: str | None = None) -> Iterator[Workers]:
    """Use one process per core, or the Dask scheduler at `cluster`."""
    if cluster is None:
        pool = ProcessPoolExecutor(None, multiprocessing.get_context("spawn"), _single_threaded)
        try:
            yield Workers(pool)
        finally:
            pool.shutdown(cancel_futures=True)
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise StreamverError("--cluster needs the `cluster` extra of streamver") from error
    with Client(cluster, timeout=10) as client:
        client.run(_single_threaded)
        yield Workers(client.get_executor(pure=False))


def _single_threaded() -> None:
    """Every core has a worker already. Only a BLAS that is loaded can be told."""
    import numpy  # noqa: F401

    threadpool_limits(1)
