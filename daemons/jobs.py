"""Long-running tasks that a reload restarts only if their settings have changed."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NamedTuple

_CLEAN_UP_SECONDS = 5.0


class Job(NamedTuple):
    """A task to run for as long as `settings` compare equal."""

    settings: object
    run: Callable[[], Coroutine[Any, Any, object]]


class Jobs:
    """Runs jobs in a task group, by name."""

    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._running: dict[str, tuple[object, asyncio.Task[object]]] = {}

    async def stop_all_but(self, jobs: Mapping[str, Job]) -> None:
        """Stop the tasks that are not among `jobs`, and let them clean up."""
        for name, (settings, task) in list(self._running.items()):
            if name not in jobs or jobs[name].settings != settings:
                del self._running[name]
                while task.cancel():  # again, since Python 3.11's wait_for can swallow one
                    await asyncio.wait([task], timeout=_CLEAN_UP_SECONDS)

    def start(self, jobs: Mapping[str, Job]) -> None:
        """Start those of `jobs` that are not running."""
        for name, job in jobs.items():
            if name not in self._running:
                self._running[name] = job.settings, self._tasks.create_task(job.run(), name=name)
