"""Keep shards and run the passes. Only this differs between memory, disk and a cluster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from frametree.runtime.progress import Progress
from frametree.runtime.workers import R, Workers

Handle = Any
"""A kept result. Passed as an argument to a task, it arrives as the result itself."""
Task = Callable[..., R]
Calls = Iterable[Sequence[Any]]


class Runner:
    """The runner for shards in memory, with passes on this process's threads."""

    is_remote = False  # if so a task may be retried, and must leave its arguments as they were

    def __init__(self, workers: Workers, progress: Progress) -> None:
        self.workers = workers
        self.progress = progress

    def store(self, value: Any) -> Handle:
        """Keep a task's result, and return its handle."""
        return value

    def open(self, handle: Handle) -> Any:
        """Return the result behind a handle. Any other value is returned as it is."""
        return handle

    def share(self, value: Any) -> Handle:
        """Return a handle for a large argument that many tasks read."""
        return value

    def keep(self, task: Task[Any], calls: Calls) -> list[Handle]:
        """Run the task for each call, and return handles to the results."""
        return list(self.workers.stream(lambda call: self.store(self._call(task, call)), calls))

    def results(self, task: Task[R], calls: Calls) -> Iterator[R]:
        """Run the task for each call, and yield the results in order."""
        return self.workers.stream(lambda call: self._call(task, call), calls)

    def total(self, task: Task[R], calls: Calls, combine: Callable[[R, R], R]) -> R:
        """Combine the results in the order of the calls, whichever finishes first."""
        results = self.results(task, calls)
        total = next(results)
        for result in results:
            total = combine(total, result)
        return total

    def gather(
        self, cut: Task[Any], finish: Task[R], jobs: Iterable[tuple[Calls, Sequence[Any]]]
    ) -> Iterator[R]:
        """For each job, bring the pieces that `cut` gives to one place, and finish them there."""
        alone = self.workers.alone()

        def run(job: tuple[Calls, Sequence[Any]]) -> R:
            calls, arguments = job
            pieces = (self._call(cut, call) for call in calls)
            return self._call(finish, [pieces, alone, *arguments])

        return self.workers.stream(run, jobs)

    def _call(self, task: Task[R], arguments: Sequence[Any]) -> R:
        self.workers.check()
        opened = [self.open(argument) for argument in arguments]
        return task(*opened)
