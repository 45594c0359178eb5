"""Where gradients are stored, and how parallel tasks add to them in a fixed order.

Outside a task, a node stores its own gradient. Inside one, changes go to a `TaskGradient` for that
node. The tasks' gradients are merged in item order, and reach the nodes when the batch has ended.
"""

import os
import threading
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any, TypeAlias

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import Gradient, GradientStorage, Node, Tracked
from gtnpy.tape.nodes import View as View
from gtnpy.tape.sums import accumulate, tracked

# Makes a view of a gradient, or brings the one that it is given up to date.
Show: TypeAlias = Callable[[View | None, Tracked], View]


class TaskGradient(GradientStorage):
    """A task's part of a node's gradient or, if `replaces`, what takes the place of the node's.

    If the node has a gradient too, the task's view shows the sum of both. `own_part` is then the
    task's part alone, and `shown` the view's weights as they were left, so that an edit is noticed.
    """

    __slots__ = ("own_part", "replaces", "shown")

    def __init__(self) -> None:
        self.gradient = None
        self.view = None
        self.replaces = False
        self.own_part: Any = None
        self.shown: Array | None = None

    def replace_nodes_gradient(self) -> None:
        self.replaces = True
        self.own_part = None
        self.shown = None

    def notice_edit(self) -> None:
        """Once the whole gradient has been edited, it replaces the node's."""
        if self.shown is None or self.view is None:
            return
        weights = self.view.read().weights
        if not (weights is self.shown or np.array_equal(weights, self.shown, equal_nan=True)):
            self.replace_nodes_gradient()

    def add(self, gradient: Gradient) -> None:
        self.notice_edit()
        if self.shown is None or self.view is None:
            _add(self, gradient)
            return
        written = resolve(gradient)
        self.own_part = accumulate(self.own_part, written)
        _add(self, written)
        self.shown = self.view.read().weights


TaskGradients: TypeAlias = MutableMapping[Node, TaskGradient]


class _Task(threading.local):
    gradients: TaskGradients | None = None  # None outside a task.


task = _Task()
lock = threading.RLock()  # Guards the nodes' own gradients, and the freezing of graphs.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


def _entry(gradients: TaskGradients, node: Node) -> TaskGradient:
    if node not in gradients:
        gradients[node] = TaskGradient()
    return gradients[node]


def _is_empty(storage: GradientStorage) -> bool:
    return storage.gradient is None and storage.view is None


def _total(storage: GradientStorage) -> Gradient:
    """What the view shows, and what has come since."""
    if storage.view is None:
        assert storage.gradient is not None
        return storage.gradient
    value = storage.view.read()
    shown = value.weights if value.node is None else Tracked(value.weights, value.node)
    return shown if storage.gradient is None else accumulate(shown, storage.gradient)


def _add(storage: GradientStorage, gradient: Gradient) -> None:
    storage.gradient = accumulate(storage.gradient, gradient)
    if storage.view is not None:
        total = tracked(_total(storage))
        # If the graph has grown past its view, the rest waits for the next call of grad().
        if len(total.weights) == len(storage.view.read().weights):
            storage.view.write(total)
            storage.gradient = None


def _clear(storage: GradientStorage) -> None:
    storage.gradient = None
    storage.view = None
    if isinstance(storage, TaskGradient):
        storage.replace_nodes_gradient()


def _show_total(storage: GradientStorage, show: Show) -> View:
    storage.view = show(storage.view, tracked(_total(storage)))
    storage.gradient = None
    return storage.view


def add_gradients(gradients: Iterable[tuple[Node, Gradient]]) -> None:
    if task.gradients is not None:
        for node, gradient in gradients:
            _entry(task.gradients, node).add(gradient)
        return
    with lock:
        for node, gradient in gradients:
            if node.view is not None:
                _add(node, gradient)
            elif node.gradient is None:
                node.gradient = gradient
            else:
                node.gradient = accumulate(node.gradient, gradient)


def clear(node: Node) -> None:
    with lock:
        _clear(node if task.gradients is None else _entry(task.gradients, node))


def has_gradient(node: Node) -> bool:
    own = None if task.gradients is None else task.gradients.get(node)
    if own is not None and (own.replaces or not _is_empty(own)):
        return not _is_empty(own)
    return not _is_empty(node)


def view_of(node: Node, show: Show) -> View:
    """The view of a node's gradient. In a task, that includes the task's own part."""
    own = None if task.gradients is None else task.gradients.get(node)
    with lock:
        if own is None:
            return _show_total(node, show)
        own.notice_edit()
        if not own.replaces and own.own_part is None and not _is_empty(node):
            own.own_part = resolve(_total(own))
            own.gradient = accumulate(tracked(_total(node)).weights, own.own_part)
            own.view = None
    view = _show_total(own, show)
    own.shown = None if own.own_part is None else view.read().weights
    return view


def merge(gradients: TaskGradients, into: TaskGradients | None) -> None:
    """Applies a task's gradients to those of a batch, or to the nodes themselves."""
    with lock:
        for node, own in list(gradients.items()):
            target = node if into is None else _entry(into, node)
            own.notice_edit()
            if own.replaces:
                _clear(target)
            if own.own_part is not None:
                _add(target, own.own_part)
            elif _is_empty(target):
                target.gradient = own.gradient
                target.view = own.view
            elif not _is_empty(own):
                _add(target, _total(own))
