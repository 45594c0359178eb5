"""The thread pool: runs a function on items, and hands over the results in item order."""

import contextvars
import itertools
import os
import queue
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from gtnpy.core.cores import default_threads

# Quicker items are mostly Python, which other threads cannot run alongside while there is a GIL.
_WORTH_A_THREAD = 100e-6
_GRACE = 1.0  # How long Ctrl-C waits for the items that other threads are running.
_MOST_REMEMBERED = 1024
_FAILED = object()


class _Thread(threading.local):
    in_item = False


class Pool:
    def __init__(self) -> None:
        self.chosen_size: int | None = None
        self.quick: dict[Hashable, bool] = {}
        self.thread = _Thread()
        self.forget_workers()

    def forget_workers(self) -> None:
        """A forked child has none of its parent's threads."""
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.workers = 0
        self.lock = threading.Lock()

    def size(self) -> int:
        if self.chosen_size is None:
            self.chosen_size = default_threads()
        return self.chosen_size

    def recruit(self, work: Callable[[], None], count: int) -> None:
        with self.lock:
            while self.workers < count:
                threading.Thread(target=self._serve, name="gtnpy", daemon=True).start()
                self.workers += 1
        for _ in range(count):
            self.jobs.put(work)

    def _serve(self) -> None:
        self.thread.in_item = True
        while True:
            self.jobs.get()()

    def run(
        self,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        consume: Callable[[Any], None],
        kind: Hashable,
    ) -> None:
        """Calls `consume(function(item))` for each item: `consume` in order, on this thread.

        An item's error stops no other item, and the first is raised at the end. Items that were
        quick the last time that this `kind` of work ran stay on this thread until they slow down.
        """
        nested = self.thread.in_item
        helpers = 0 if nested else self.size() - 1
        errors: list[BaseException] = []
        self.thread.in_item = True
        try:
            done, began = 0, time.perf_counter()
            alone = not helpers or len(items) < 2 or self.quick.get(kind, False)
            deadline = began + _WORTH_A_THREAD
            for item in items if alone else ():
                try:
                    result = function(item)
                except Exception as error:
                    errors.append(error)
                else:
                    consume(result)
                done += 1
                deadline += _WORTH_A_THREAD
                if helpers and time.perf_counter() > deadline:
                    break
            threads = min(helpers + 1, len(items) - done)
            if threads:
                _Job(function, items, done, errors).lead(self, threads - 1, consume)
            if helpers and items:
                if len(self.quick) > _MOST_REMEMBERED:
                    self.quick.clear()
                each = (time.perf_counter() - began) / len(items)
                self.quick[kind] = each < _WORTH_A_THREAD
        finally:
            self.thread.in_item = nested
        if errors:
            try:
                raise errors[0]
            finally:
                errors.clear()  # Or the traceback's frames would keep the items alive in a cycle.


class _Job:
    """The items from `first` on, which the calling thread and its helpers take in turn."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        first: int,
        errors: list[BaseException],
    ) -> None:
        self.function, self.items, self.first, self.errors = function, items, first, errors
        self.tickets = itertools.count(first)
        self.finished: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        self.context = contextvars.copy_context()
        self.stopped = False

    def _run(self, index: int, catch: type[BaseException]) -> Any:
        try:
            return self.function(self.items[index])
        except catch as error:
            self.errors.append(error)
            return _FAILED

    def _help(self) -> None:
        context = self.context.copy()
        while not self.stopped and (index := next(self.tickets)) < len(self.items):
            self.finished.put((index, context.run(self._run, index, BaseException)))

    def lead(self, pool: Pool, helpers: int, consume: Callable[[Any], None]) -> None:
        early: dict[int, Any] = {}
        due, taken, total = self.first, 0, len(self.items)
        pool.recruit(self._help, helpers)
        try:
            while due < total:
                if taken < total and (taken := next(self.tickets)) < total:
                    early[taken] = self._run(taken, Exception)
                else:
                    self._collect(early, None)
                while not self.finished.empty():
                    self._collect(early, None)
                while due in early:
                    result, due = early.pop(due), due + 1
                    if result is not _FAILED:
                        consume(result)
        except BaseException:
            self.stopped = True
            self._wait_briefly(early, min(next(self.tickets), total) - due - (taken < total))
            raise
        # A helper that has not woken yet still holds this job, and must not keep the items alive.
        self.stopped = True
        self.items = ()
        del self.function

    def _collect(self, early: dict[int, Any], timeout: float | None) -> None:
        index, result = self.finished.get(timeout=timeout)
        early[index] = result

    def _wait_briefly(self, early: dict[int, Any], expected: int) -> None:
        deadline = time.perf_counter() + _GRACE
        try:
            while len(early) < expected:
                self._collect(early, max(deadline - time.perf_counter(), 0))
        except queue.Empty:
            pass


pool = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget_workers)
