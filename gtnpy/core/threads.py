"""The thread pool: runs a function on items, and hands over the results in item order.

The calling thread works too, and the pool's workers help it. Waking them costs more than quick items
take, so the pool remembers which kinds of work were quick, and starts those on the caller alone.
"""

import contextvars
import itertools
import os
import queue
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from gtnpy.core.cores import default_threads, threads_from_environment

# Quicker items are mostly Python, which other threads cannot run alongside while there is a GIL.
_QUICK_SECONDS = 100e-6
_GRACE_SECONDS = 1.0  # How long Ctrl-C waits for the items that other threads are running.
_MOST_KINDS_REMEMBERED = 1024
_FAILED = object()  # Stands for the result of an item that raised.
_ERRAND = -1  # In place of an item's index.
_PATIENCE_SECONDS = 2.0  # How long a helper waits for the leader to take up its errand.
_SLICES_A_THREAD = 4
Result = TypeVar("Result")


class _ThreadState(threading.local):
    in_item = False  # Whether this thread is running an item, so that a new run would be nested.
    helping: "_SharedJob | None" = None
    framework_size: int | None = None  # While this thread is in `following`.


_thread = _ThreadState()


class Pool:
    def __init__(self) -> None:
        self.chosen_size: int | None = None  # By the program, or by the environment.
        self._default_size: int | None = None
        self._was_quick: dict[Hashable, bool] = {}
        self.forget_workers()

    def forget_workers(self) -> None:
        """Starts afresh, as a forked child must: it has none of its parent's threads."""
        self._requests: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self._num_workers = 0
        self._lock = threading.Lock()

    def size(self) -> int:
        """How many threads share a run, counting the one that calls."""
        if self.chosen_size is None and self._default_size is None:
            self.chosen_size = threads_from_environment()
            self._default_size = default_threads()
        return self.chosen_size or _thread.framework_size or self._default_size or 1

    def following(self, framework_size: int, work: Callable[[], Result]) -> Result:
        """`work()`, with a framework's number of threads unless one was chosen for gtnpy."""
        before = _thread.framework_size
        _thread.framework_size = framework_size
        try:
            return work()
        finally:
            _thread.framework_size = before

    def run_in_slices(
        self, function: Callable[[slice], None], count: int, most_slices: int, kind: Hashable
    ) -> None:
        """Calls `function` on slices that cover `range(count)`, enough to keep the threads busy."""
        num_slices = max(min(count, most_slices, _SLICES_A_THREAD * self.size()), 1)
        ends = [count * number // num_slices for number in range(num_slices + 1)]
        self.run(function, list(map(slice, ends, ends[1:])), lambda _: None, kind)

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
        is_nested = _thread.in_item
        num_helpers = 0 if is_nested else self.size() - 1
        errors: list[BaseException] = []
        _thread.in_item = True
        try:
            began = time.perf_counter()
            num_done = 0
            if num_helpers == 0 or len(items) < 2 or self._was_quick.get(kind, False):
                num_done = _run_alone(function, items, consume, errors, num_helpers > 0)
            num_left = len(items) - num_done
            if num_left:
                job = _SharedJob(function, items, num_done, errors)
                self._recruit(job.help, min(num_helpers, num_left - 1))
                job.lead(consume)
            if num_helpers and items:
                self._remember(kind, (time.perf_counter() - began) / len(items))
        finally:
            _thread.in_item = is_nested
        if errors:
            try:
                raise errors[0]
            finally:
                errors.clear()  # Or the traceback's frames would keep the items alive in a cycle.

    def _remember(self, kind: Hashable, seconds_per_item: float) -> None:
        if len(self._was_quick) > _MOST_KINDS_REMEMBERED:
            self._was_quick.clear()
        self._was_quick[kind] = seconds_per_item < _QUICK_SECONDS

    def _recruit(self, work: Callable[[], None], count: int) -> None:
        """Asks `count` workers to call `work`, and starts any that the pool lacks."""
        with self._lock:
            while self._num_workers < count:
                threading.Thread(target=self._serve, name="gtnpy", daemon=True).start()
                self._num_workers += 1
        for _ in range(count):
            self._requests.put(work)

    def _serve(self) -> None:
        _thread.in_item = True
        while True:
            # No variable holds the request, or an idle worker would keep its last job alive.
            self._requests.get()()


def _run_alone(
    function: Callable[[Any], Any],
    items: Sequence[Any],
    consume: Callable[[Any], None],
    errors: list[BaseException],
    stop_if_slow: bool,
) -> int:
    """Runs items in order on this thread, and returns how many it ran."""
    num_done = 0
    deadline = time.perf_counter() + _QUICK_SECONDS
    for item in items:
        try:
            result = function(item)
        except Exception as error:
            errors.append(error)
        else:
            consume(result)
        num_done += 1
        deadline += _QUICK_SECONDS
        if stop_if_slow and time.perf_counter() > deadline:
            break
    return num_done


class _Errand:
    """Work that a helper asks of the leader. Whichever of them claims it first does it."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work = work
        self.claim = threading.Lock()
        self.done = threading.Event()
        self.errors: list[Exception] = []

    def run(self) -> None:
        if self.claim.acquire(blocking=False):
            try:
                self.work()
            except Exception as error:
                self.errors.append(error)
            finally:
                self.done.set()


def on_calling_thread(work: Callable[[], None]) -> None:
    """Does `work` on the program's own thread, even from an item that a worker is running.

    A framework keeps its streams and modes by thread. If the program's thread does not come, as it
    would not while it waits for a lock that this item holds, the worker does the work itself.
    """
    job = _thread.helping
    if job is None:
        work()
        return
    errand = _Errand(work)
    job.finished.put((_ERRAND, errand))
    if not errand.done.wait(_PATIENCE_SECONDS):
        errand.run()
        errand.done.wait()
    if errand.errors:
        raise errand.errors.pop()


class _SharedJob:
    """The items from `first` on. The calling thread leads, and workers help.

    Each thread claims the next index from a shared counter. Helpers put their results in a queue,
    and the leader holds each result until all those before it have been consumed.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        items: Sequence[Any],
        first: int,
        errors: list[BaseException],
    ) -> None:
        self.function = function
        self.items = items
        self.first = first
        self.errors = errors
        self.unclaimed = itertools.count(first)
        self.finished: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()
        self.context = contextvars.copy_context()  # So that `no_grad` holds for helpers too.
        self.stopped = False

    def help(self) -> None:
        """A worker's part. It passes on any exception at all, as the leader waits for each result."""
        context = self.context.copy()
        _thread.helping = self
        while not self.stopped:
            index = next(self.unclaimed)
            if index >= len(self.items):
                break
            self.finished.put((index, context.run(self._run_item, index, BaseException)))
        _thread.helping = None

    def lead(self, consume: Callable[[Any], None]) -> None:
        """The calling thread's part: it runs items too, and consumes every result in order."""
        num_items = len(self.items)
        held: dict[int, Any] = {}
        next_to_consume = self.first
        last_claimed = 0
        try:
            while next_to_consume < num_items:
                if last_claimed < num_items:
                    last_claimed = next(self.unclaimed)
                if last_claimed < num_items:
                    held[last_claimed] = self._run_item(last_claimed, Exception)
                else:
                    self._collect(held, timeout=None)
                while not self.finished.empty():
                    self._collect(held, timeout=None)
                while next_to_consume in held:
                    result = held.pop(next_to_consume)
                    next_to_consume += 1
                    if result is not _FAILED:
                        consume(result)
        except BaseException:
            self.stopped = True
            num_expected = min(next(self.unclaimed), num_items) - next_to_consume
            if last_claimed < num_items:
                num_expected -= 1  # This thread's own item, which will never finish.
            self._wait_briefly(held, num_expected)
            raise
        # A helper that has not woken yet still holds this job, and must not keep the items alive.
        self.stopped = True
        self.items = ()
        del self.function

    def _run_item(self, index: int, catch: type[BaseException]) -> Any:
        try:
            return self.function(self.items[index])
        except catch as error:
            self.errors.append(error)
            return _FAILED

    def _collect(self, held: dict[int, Any], timeout: float | None) -> None:
        """Waits for one result from a helper, or does one errand for it."""
        index, result = self.finished.get(timeout=timeout)
        if index == _ERRAND:
            result.run()
        else:
            held[index] = result

    def _wait_briefly(self, held: dict[int, Any], num_expected: int) -> None:
        """Gives helpers a moment to finish their items, so that none runs on after an interrupt."""
        deadline = time.perf_counter() + _GRACE_SECONDS
        try:
            while len(held) < num_expected:
                self._collect(held, timeout=max(deadline - time.perf_counter(), 0))
        except queue.Empty:
            pass


pool = Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.forget_workers)
