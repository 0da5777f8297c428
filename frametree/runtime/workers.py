"""The threads of one fit or prediction, and the means to stop them."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Self, TypeVar

import polars as pl

A = TypeVar("A")
R = TypeVar("R")
_LISTEN_SECONDS = 0.1  # the longest that Ctrl-C goes unheard


class Workers:
    """A pool that lives for one call, since a pool that outlives a fork hangs in the child."""

    def __init__(self, threads: int | None = None, stopped: threading.Event | None = None) -> None:
        self.threads = threads or pl.thread_pool_size()
        self._pool = ThreadPoolExecutor(self.threads) if self.threads > 1 else None
        self._stopped = stopped or threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        # A kernel cannot be interrupted, so after Ctrl-C it runs out in the background.
        self.stop(wait=raised is not KeyboardInterrupt)

    def stop(self, wait: bool = True) -> None:
        self._stopped.set()
        if self._pool:
            self._pool.shutdown(wait, cancel_futures=True)

    def alone(self) -> "Workers":
        """Return workers with no pool, which stop with these, for a job on one of these threads."""
        return Workers(1, self._stopped)

    def check(self) -> None:
        """Raise if the workers were stopped. Long jobs call this between steps, to heed Ctrl-C."""
        if self._stopped.is_set():
            raise CancelledError

    def aside(self, job: Callable[[], R]) -> R:
        """Run one long job on a thread, which leaves this one free to hear Ctrl-C."""
        return _result(self._pool.submit(job)) if self._pool else job()

    def map(self, job: Callable[[A], R], items: Iterable[A]) -> list[R]:
        if self._pool is None:
            return list(self.stream(job, items))
        submitted = [self._pool.submit(job, item) for item in items]
        return [_result(future) for future in submitted]

    def stream(self, job: Callable[[A], R], items: Iterable[A]) -> Iterator[R]:
        """Yield the results in order, with only as many jobs under way as there are threads."""
        if self._pool is None:
            for item in items:
                self.check()
                yield job(item)
            return
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(self._pool.submit(job, item))
            del item  # so that it is freed as soon as its job ends
            if len(running) > self.threads:
                yield _result(running.popleft())
        while running:
            yield _result(running.popleft())


def _result(future: Future[R]) -> R:
    """Wait for a result, in short spells.

    A wait with no time limit is deaf to Ctrl-C, once polars has set its signal handler.
    """
    while not future.done():
        futures.wait([future], _LISTEN_SECONDS)
    return future.result()
