"""Where gradients are stored, and how parallel tasks add to them in a fixed order.

Outside a task a node is its own account. Inside one, changes go to a `TaskGradient` account in the
task's ledger. Ledgers are merged in item order, and reach the nodes when the whole batch has ended.
"""

import os
import threading
from collections.abc import Callable, Iterable, MutableMapping
from typing import Any, TypeAlias

import numpy as np

from gtnpy.tape.lazy import resolve
from gtnpy.tape.nodes import Gradient, GradientStorage, Node, Tracked
from gtnpy.tape.sums import accumulate, tracked


class TaskGradient(GradientStorage):
    """A task's part of a gradient or, if `cleared`, what replaces the node's.

    If the node has a gradient too, the task's view shows both. `own` is then the task's part alone,
    and `shown` the view's weights as they were left, so that an edit can be noticed.
    """

    __slots__ = ("cleared", "own", "shown")

    def __init__(self) -> None:
        self.gradient = self.view = None
        self.cleared = False
        self.own: Any = None
        self.shown: Any = None

    def notice_edit(self) -> None:
        """Once the whole gradient has been edited, it replaces the node's."""
        if self.shown is not None:
            weights = self.view._snapshot().weights
            if not (weights is self.shown or np.array_equal(weights, self.shown, equal_nan=True)):
                self.cleared, self.own, self.shown = True, None, None


TaskGradients: TypeAlias = MutableMapping[Node, TaskGradient]


class _Task(threading.local):
    task_gradients: TaskGradients | None = None


task = _Task()
lock = threading.RLock()  # Guards the nodes' own accounts, and the freezing of graphs.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
    )


def _pending(task_gradients: TaskGradients, node: Node) -> TaskGradient:
    account = task_gradients.get(node)
    if account is None:
        account = task_gradients[node] = TaskGradient()
    return account


def _is_empty(account: GradientStorage) -> bool:
    return account.gradient is None and account.view is None


def _balance(account: GradientStorage) -> Gradient:
    if account.view is None:
        assert account.gradient is not None
        return account.gradient
    shown = account.view._snapshot()
    shown = shown.weights if shown.node is None else Tracked(shown.weights, shown.node)
    return shown if account.gradient is None else accumulate(shown, account.gradient)


def _add(account: GradientStorage, gradient: Gradient) -> None:
    account.gradient = accumulate(account.gradient, gradient)
    if account.view is not None:
        total = tracked(_balance(account))
        # If the graph has grown past its view, the rest waits for the next call of grad().
        if len(total.weights) == account.view.num_arcs():
            account.view._show(account.view._snapshot().topology, total)
            account.gradient = None


def _clear(account: GradientStorage) -> None:
    account.gradient = account.view = None
    if isinstance(account, TaskGradient):
        account.cleared, account.own, account.shown = True, None, None


def add_gradients(gradients: Iterable[tuple[Node, Gradient]]) -> None:
    task_gradients = task.task_gradients
    if task_gradients is not None:
        for node, gradient in gradients:
            account = _pending(task_gradients, node)
            account.notice_edit()
            if account.shown is not None:
                gradient = resolve(gradient)
                account.own = accumulate(account.own, gradient)
            _add(account, gradient)
            if account.shown is not None:
                account.shown = account.view._snapshot().weights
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
        _clear(node if task.task_gradients is None else _pending(task.task_gradients, node))


def has_gradient(node: Node) -> bool:
    own = None if task.task_gradients is None else task.task_gradients.get(node)
    if own is not None and (own.cleared or not _is_empty(own)):
        return not _is_empty(own)
    return not _is_empty(node)


def view_of(node: Node, show: Callable[[Any, Tracked], Any]) -> Any:
    """The graph that shows a gradient. `show(view or None, total)` updates or makes it."""
    own = None if task.task_gradients is None else task.task_gradients.get(node)
    with lock:
        if own is None:
            return _settle(node, show)
        own.notice_edit()
        if not (own.cleared or own.own is not None or _is_empty(node)):
            own.own = resolve(_balance(own))
            own.gradient, own.view = accumulate(tracked(_balance(node)).weights, own.own), None
    view = _settle(own, show)
    own.shown = None if own.own is None else view._snapshot().weights
    return view


def _settle(account: GradientStorage, show: Callable[[Any, Tracked], Any]) -> Any:
    account.view = show(account.view, tracked(_balance(account)))
    account.gradient = None
    return account.view


def merge(task_gradients: TaskGradients, into: TaskGradients | None) -> None:
    """Applies a ledger to another, or to the nodes themselves."""
    with lock:
        for node, own in list(task_gradients.items()):
            target = node if into is None else _pending(into, node)
            own.notice_edit()
            if own.cleared:
                _clear(target)
            if own.own is not None:
                _add(target, own.own)
            elif _is_empty(target):
                target.gradient, target.view = own.gradient, own.view
            elif not _is_empty(own):
                _add(target, _balance(own))
