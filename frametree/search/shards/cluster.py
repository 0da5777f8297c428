"""Shards as Dask futures. Dask schedules the passes, and rebuilds what a lost worker held."""

import functools
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from frametree.runtime.errors import FrametreeError, require
from frametree.runtime.progress import Progress
from frametree.runtime.workers import R, Workers
from frametree.search.shards.runner import Calls, Handle, Runner, Task

_FAN_IN = 8  # the results that one task combines
_UNKNOWN_MEMORY = 4 * 10**9  # bytes, assumed of a worker that states no limit


class ClusterRunner(Runner):
    is_remote = True

    def __init__(self, client: Any, workers: Workers, progress: Progress) -> None:
        super().__init__(workers, progress)
        self._distributed = require("distributed", "dask")
        if not isinstance(client, self._distributed.Client):
            raise FrametreeError(
                f"client must be a dask.distributed.Client, not a {type(client).__name__}."
            )
        self._client = client
        # A first task waits for a worker, and makes an adaptive cluster start one.
        progress.start("Waiting for a worker")
        next(self._in_order([self.share(None)]))

    @property
    def slots(self) -> int:
        """The threads of all the workers. It asks each time, since some may still be joining."""
        return max(sum(self._client.nthreads().values()), 1)

    @property
    def memory_per_slot(self) -> int:
        workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
        per_thread = (
            (worker["memory_limit"] or _UNKNOWN_MEMORY) // worker["nthreads"] for worker in workers
        )
        return int(min(per_thread, default=_UNKNOWN_MEMORY))

    def share(self, value: Any) -> Handle:
        # As a task and not by scatter, so that it outlives the worker that holds it.
        return self._submit(_same, [value])

    def keep(self, task: Task[Any], calls: Calls) -> list[Handle]:
        return [self._submit(task, call) for call in calls]

    def results(self, task: Task[R], calls: Calls) -> Iterator[R]:
        return self._in_order(self._submit(task, call) for call in calls)

    def total(self, task: Task[R], calls: Calls, combine: Callable[[R, R], R]) -> R:
        totals = self.keep(task, calls)
        while len(totals) > 1:
            groups = (totals[start : start + _FAN_IN] for start in range(0, len(totals), _FAN_IN))
            totals = [self._submit(_combine, [combine, *group]) for group in groups]
        return next(self._in_order(totals))  # type: ignore[no-any-return]

    def gather(
        self, cut: Task[Any], finish: Task[R], jobs: Iterable[tuple[Calls, Sequence[Any]]]
    ) -> Iterator[R]:
        return self._in_order(
            self._submit(_finish, [finish, len(arguments), *arguments, *self.keep(cut, calls)])
            for calls, arguments in jobs
        )

    def _submit(self, task: Task[Any], arguments: Sequence[Any]) -> Any:
        self.workers.check()
        # Dask would look inside plain tuples and lists for tasks and keys.
        wrapped = [a if isinstance(a, self._distributed.Future) else _Plain(a) for a in arguments]
        key = f"frametree-{task.__name__.strip('_')}-{uuid.uuid4().hex}"
        return self._client.submit(_run, _Plain(task), *wrapped, key=key)

    def _in_order(self, futures: Iterable[Any]) -> Iterator[Any]:
        """Yield the futures' results in order, submitting only a few ahead of the workers."""
        running: deque[Any] = deque()
        most_running = 2 * self.slots
        for future in futures:
            running.append(future)
            if len(running) > most_running:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


class _Plain:
    """An argument that Dask must pass on without looking inside it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _run(*call: Any) -> Any:
    """Unwrap a task and its arguments, and call it."""
    task, *arguments = (item.value if isinstance(item, _Plain) else item for item in call)
    return task(*arguments)


def _same(value: R) -> R:
    return value


def _combine(combine: Callable[[R, R], R], *results: R) -> R:
    return functools.reduce(combine, results)


def _finish(finish: Task[R], count: int, *rest: Any) -> R:
    """Call `finish`. The first `count` of the rest are its arguments, and the others the pieces."""
    return finish(rest[count:], Workers(1), *rest[:count])
