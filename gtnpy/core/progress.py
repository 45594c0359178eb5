"""Progress bars for long jobs. They appear only on a terminal, once a job has taken a while."""

import contextlib
import contextvars
import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

_SECONDS_UNSEEN = 0.5

_is_muted = contextvars.ContextVar("is_muted", default=False)
_watch: contextvars.ContextVar[Any] = contextvars.ContextVar("watch", default=None)


class _NoBar:
    def update(self, amount: float = 1) -> None:
        pass


NO_BAR = _NoBar()


class _Watch(NamedTuple):
    """Stands for the bar in a thread that another may stop. Ctrl-C reaches only the main one."""

    stop: threading.Event

    def update(self, amount: float = 1) -> None:
        if self.stop.is_set():
            raise KeyboardInterrupt


def stop_on(event: threading.Event) -> None:
    """Once it is set, this thread's long jobs end at their next step of progress."""
    _watch.set(_Watch(event))


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """No bars inside this block, as when a bar for the whole job is drawn already."""
    before = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(before)


@contextlib.contextmanager
def progress_bar(
    title: str, total: float | None, unit: str, at_once: bool = False
) -> Iterator[Any]:
    """Gives an object whose `update(amount)` moves the bar."""
    is_in_worker = threading.current_thread() is not threading.main_thread()
    if _is_muted.get() or is_in_worker or sys.stderr is None or not sys.stderr.isatty():
        yield _watch.get() or NO_BAR
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # No thread, since workers may be forked.
    scales = total is None or total > 10_000
    options = {"unit_scale": scales, "leave": False, "delay": 0 if at_once else _SECONDS_UNSEEN}
    with tqdm(desc=title, total=total, unit=unit, **options) as bar:
        yield bar
