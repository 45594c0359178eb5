"""Progress bars for long jobs. They appear only on a terminal, once a job has taken a while."""

import contextlib
import contextvars
import sys
from collections.abc import Iterator
from typing import Any

_SECONDS_UNSEEN = 0.5

_is_muted = contextvars.ContextVar("is_muted", default=False)


class _NoBar:
    def update(self, amount: float = 1) -> None:
        pass


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """No bars inside this block, as when a bar for the whole job is drawn already."""
    before = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(before)


@contextlib.contextmanager
def progress_bar(title: str, total: float | None, unit: str) -> Iterator[Any]:
    """Gives an object whose `update(amount)` moves the bar."""
    if _is_muted.get() or sys.stderr is None or not sys.stderr.isatty():
        yield _NoBar()
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # No thread, since workers may be forked.
    is_large = total is None or total > 1000
    options = {"unit": unit, "unit_scale": is_large, "leave": False, "delay": _SECONDS_UNSEEN}
    with tqdm(desc=title, total=total, **options) as bar:
        yield bar
