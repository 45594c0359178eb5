"""Results that are worth keeping, such as the composition of two graphs that every item shares.

A result is kept briefly, and for longer once it has been asked for again. So those for a batch's own
transcripts come and go without pushing the shared ones out. None outlives its operands.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from gtnpy.core.topology import Topology

Result = TypeVar("Result")
_MOST_NEW = 8
_MOST_REUSED = 16

# From a key to a result and its operands' weak references, oldest first. Threads need no lock: at
# worst, two compute one result.
_new: dict[Hashable, tuple[Any, list[Any]]] = {}
_reused: dict[Hashable, tuple[Any, list[Any]]] = {}


def _forget(key: Hashable) -> None:
    _new.pop(key, None)
    _reused.pop(key, None)


def _keep(entries: dict[Hashable, Any], most: int, key: Hashable, entry: Any) -> Any:
    entry = entries.setdefault(key, entry)
    for oldest in list(entries)[:-most]:
        entries.pop(oldest, None)
    return entry[0]


def reused(kind: Hashable, operands: Sequence[Topology], compute: Callable[[], Result]) -> Result:
    """`compute()`, which depends only on its `kind` and the operands, and must not refer to them."""
    key = (kind, *map(id, operands))
    entry = _reused.get(key) or _new.get(key)
    if entry is not None:
        if key in _reused and next(reversed(list(_reused)), None) != key:
            _reused.pop(key, None)  # So that it becomes the newest.
        return _keep(_reused, _MOST_REUSED, key, entry)
    watchers = [weakref.ref(operand, lambda _: _forget(key)) for operand in operands]
    return _keep(_new, _MOST_NEW, key, (compute(), watchers))
