"""Running a program's own work on all cores, with its gradients added up in a fixed order."""

import weakref
from collections.abc import Callable
from typing import Annotated, Any

from gtnpy.core.arguments import Items, Task, as_int, as_items, checked, list_of
from gtnpy.core.threads import pool
from gtnpy.tape import storage


def get_num_threads() -> int:
    """How many threads share a batch: by default `GTNPY_NUM_THREADS`, or else the usable cores.

    Those are no more than a container's CPU quota, or `OMP_NUM_THREADS`.
    """
    return pool.size()


@checked
def set_num_threads(n: Annotated[int, lambda n: as_int(n, 1, 4096)]) -> None:
    """Sets how many threads share a list form or a batch, counting the one that calls.

    Results have the same bits with any number.
    """
    pool.chosen_size = n


@checked
def parallel_map(function: Task, items: Items) -> list[Any]:
    """Calls a function on each item, on all cores, and returns a list of the results.

    Each call sees the gradients from before the batch, plus its own. Afterwards they are added up
    in item order, so they have the same bits for any number of threads. If calls raise, the others
    still run, and then the earliest error is raised. Nested calls run on the thread that makes
    them.

    Args:
        function: It takes one item.
        items: Any iterable.
    """
    results: list[Any] = []
    _run_tasks(function, items, results.append)
    return results


def _as_ints(values: Any) -> list[int]:
    converted: list[int] = list_of(as_int)(as_items(values))
    return converted


@checked
def parallel_for(function: Task, ints: Annotated[Any, _as_ints, "Iterable[int]"]) -> None:
    """Calls `function(i)` for each integer on all cores, and discards the results.

    It treats gradients and errors as `parallel_map` does.
    """
    _run_tasks(function, ints, _discard)


class _Tasks:
    """Calls of one function, each of which collects its gradients apart from the others'."""

    def __init__(self, function: Callable[[Any], Any], items: list[Any]) -> None:
        self.function = function
        self.items = items
        self.by_task: list[storage.TaskGradients | None] = [None] * len(items)
        self.num_merged = 0
        # Weak, so that a finished task's own graphs, and their gradients, are freed at once.
        self.merged: storage.TaskGradients = weakref.WeakKeyDictionary()

    def run(self, index: int) -> tuple[int, Any]:
        storage.task.gradients = {}
        try:
            return index, self.function(self.items[index])
        finally:
            self.by_task[index] = storage.task.gradients
            storage.task.gradients = None

    def merge_up_to(self, end: int) -> None:
        """As in a plain loop, what a task did before it failed counts too."""
        for index in range(self.num_merged, end):
            gradients = self.by_task[index]
            self.by_task[index] = None
            self.num_merged = index + 1
            if gradients:
                storage.merge(gradients, self.merged)


def _run_tasks(
    function: Callable[[Any], Any], items: list[Any], keep: Callable[[Any], None]
) -> None:
    kind: Any = getattr(function, "__code__", None) or type(function)
    if storage.task.gradients is not None:  # Nested tasks are part of the one that runs them.
        pool.run(function, items, keep, kind)
        return
    tasks = _Tasks(function, items)

    def consume(outcome: tuple[int, Any]) -> None:
        index, result = outcome
        tasks.merge_up_to(index + 1)
        keep(result)

    try:
        pool.run(tasks.run, range(len(items)), consume, kind)
    finally:
        tasks.merge_up_to(len(items))
        storage.merge(tasks.merged, None)


def _discard(result: Any) -> None:
    pass
