"""Where a sweep's work runs: on this machine's cores, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from .._extras import require
from .._jit import thread_count
from ..errors import InputError, SpadsketchError
from ..notes import log

_CONNECT_S = 10


@contextmanager
def workers(scheduler: str | None) -> Iterator[tuple[Executor, int]]:
    """An executor and the number of its threads. Work that has not begun is dropped when the block ends."""
    if scheduler is None:
        pool = ThreadPoolExecutor(thread_count(), "spadsketch sweep")
        try:
            with threadpool_limits(1):  # BLAS's own threads would spin against these, at three times the cost
                yield pool, thread_count()
        finally:
            pool.shutdown(cancel_futures=True)
        return
    distributed = require("distributed", extra="cluster")
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}; give its address as tcp://HOST:PORT.") from error
    with client:
        threads = sum(client.nthreads().values())
        if not threads:
            log("The cluster has no workers yet; waiting for one.")
        try:
            yield client.get_executor(pure=False), max(threads, 1)
        except (distributed.KilledWorker, CancelledError) as error:
            raise SpadsketchError(
                "The cluster lost its scheduler, or one piece of work killed several workers; run the sweep again to "
                "go on, with fewer pixels if they ran out of memory."
            ) from error
