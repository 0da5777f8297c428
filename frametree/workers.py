"""The threads of one fit or prediction, and the means to stop them."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Self, TypeVar

import polars as pl

A = TypeVar("A")
R = TypeVar("R")


class Workers:
    """A pool that lives for one call, since a pool that outlives a fork hangs in the child."""

    def __init__(self, threads: int | None = None, stopped: threading.Event | None = None) -> None:
        self.threads = threads or pl.thread_pool_size()
        self._pool = ThreadPoolExecutor(self.threads) if self.threads > 1 else None
        self._stopped = stopped or threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def alone(self) -> "Workers":
        """For a job that already runs on one of these threads."""
        return Workers(1, self._stopped)

    def check(self) -> None:
        """Long jobs call this between steps, so that Ctrl-C does not wait for them."""
        if self._stopped.is_set():
            raise CancelledError

    def map(self, job: Callable[[A], R], items: Iterable[A]) -> list[R]:
        return list(self._pool.map(job, items) if self._pool else self.stream(job, items))

    def stream(self, job: Callable[[A], R], items: Iterable[A]) -> Iterator[R]:
        """Results in order, with only as many under way as there are threads."""
        if self._pool is None:
            for item in items:
                self.check()
                yield job(item)
            return
        running: deque[Future[R]] = deque()
        for item in items:
            running.append(self._pool.submit(job, item))
            del item
            if len(running) > self.threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
