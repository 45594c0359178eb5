"""Running work on all cores: `parallel_for`, `parallel_map`, and the list forms of ops."""

import copy
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from gtnpy.core.arguments import ArgumentError, Items, Task, as_int, as_items, checked, list_of
from gtnpy.core.signature import Signature
from gtnpy.core.threads import pool
from gtnpy.graph import Graph
from gtnpy.tape import storage

Options = ParamSpec("Options")
Result = TypeVar("Result")

# The list forms' names for their parameters. These must be given as lists.
_PLURALS = {
    "g": "graphs",
    "g1": "graphs1",
    "g2": "graphs2",
    "grad": "grads",
    "label": "labels",
    "target": "targets",
    "retain_graph": "retain_graphs",
}
_LISTS = (list, tuple)


def get_num_threads() -> int:
    """How many threads share a batch: by default `GTNPY_NUM_THREADS`, or else the usable cores.

    Those are no more than a container's CPU quota, or `OMP_NUM_THREADS`.
    """
    return pool.size()


@checked
def set_num_threads(n: Annotated[int, lambda n: as_int(n, 1, 4096)]) -> None:
    """Sets how many threads share a batch, counting the one that calls."""
    pool.chosen_size = n


@checked
def parallel_map(function: Task, items: Items) -> list[Any]:
    """`[function(item) for item in items]`, on all cores.

    Each call sees the gradients from before the batch, plus its own. Afterwards they are added up
    in item order, so they have the same bits for any number of threads. If calls raise, the others
    still run, and then the earliest error is raised. Nested calls run on the thread that makes them.
    """
    results: list[Any] = []
    _run_tasks(function, items, results.append)
    return results


def _as_ints(values: Any) -> list[int]:
    converted: list[int] = list_of(as_int)(as_items(values))
    return converted


@checked
def parallel_for(function: Task, ints: Annotated[Any, _as_ints]) -> None:
    """Calls `function(i)` for each integer, as `parallel_map` does, and discards the results."""
    _run_tasks(function, ints, _discard)


def _run_tasks(
    function: Callable[[Any], Any], items: list[Any], keep: Callable[[Any], None]
) -> None:
    kind: Any = getattr(function, "__code__", None) or type(function)
    if storage.task.task_gradients is not None:
        pool.run(function, items, keep, kind)
        return
    # Weak, so that a finished task's own graphs, and their gradients, are freed at once.
    batch: storage.TaskGradients = weakref.WeakKeyDictionary()

    by_task: list[storage.TaskGradients | None] = [None] * len(items)
    merged = 0

    def run(index: int) -> tuple[int, Any]:
        task_gradients = storage.task.task_gradients = {}
        try:
            return index, function(items[index])
        finally:
            by_task[index], storage.task.task_gradients = task_gradients, None

    def merge_up_to(end: int) -> None:
        """As in a plain loop, what a task did before it failed counts too."""
        nonlocal merged
        for index in range(merged, end):
            task_gradients, by_task[index], merged = by_task[index], None, index + 1
            if task_gradients:
                storage.merge(task_gradients, batch)

    def consume(outcome: tuple[int, Any]) -> None:
        merge_up_to(outcome[0] + 1)
        keep(outcome[1])

    try:
        pool.run(run, range(len(items)), consume, kind)
    finally:
        merge_up_to(len(items))
        storage.merge(batch, None)


def _discard(result: Any) -> None:
    pass


class _Each(list[Any]):
    """An argument of a list form that has a value for each item."""


def _count_items(values: list[Any]) -> int:
    """The longest list's length. A list of one item fits any other, even an empty one."""
    lengths = {len(value) for value in values if type(value) is _Each}
    return max(lengths - {1}, default=1)


class ListForm:
    """Calls a function once for each item of its list arguments. Lists of one item are repeated.

    Graphs must come in lists. Any other argument is a list, or one value for all items, as keyword-only
    ones always are.
    """

    def __init__(self, function: Callable[..., Any], single: Signature) -> None:
        self.function = function
        self.shortcut: Any = getattr(function, "shortcut", None)
        self.signature = form = copy.copy(single)
        form.names = [_PLURALS.get(name, name) for name in single.names]
        if "graphs2" not in form.names:
            form.names = ["graphs" if name == "graphs1" else name for name in form.names]
        strict = [
            index < single.positional and (name in _PLURALS or single.annotations[index] is Graph)
            for index, name in enumerate(single.names)
        ]
        form.converters = list(map(_for_each, single.converters, strict))
        form.converters[single.positional :] = single.converters[single.positional :]
        form.defaults = [
            _Each([default]) if must and default is not form.REQUIRED else default
            for default, must in zip(single.defaults, strict, strict=True)
        ]

    def map(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        values = self._bind(args, kwargs)
        results: list[Any] | None = self.shortcut and self.shortcut(self.function, *values)
        if results is None:
            results = []
            self._run(values, results.append)
        return results

    def run(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], consume: Callable[[Any], None]
    ) -> None:
        self._run(self._bind(args, kwargs), consume)

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        form = self.signature
        values = form.bind(args, kwargs)
        count = _count_items(values)
        for index, value in enumerate(values):
            if type(value) is _Each and len(value) not in (1, count):
                problem = f"has {len(value)} items, but must have 1 or, like the longest, {count}"
                raise form.error(ArgumentError(RuntimeError, problem), index)
        return values

    def _run(self, values: list[Any], consume: Callable[[Any], None]) -> None:
        form, function = self.signature, self.function
        lists = [value if type(value) is _Each else [value] for value in values]
        count = _count_items(values)
        rows = list(
            zip(*(each * count if len(each) == 1 else each for each in lists), strict=False)
        )
        plain = len(values) == form.positional

        def run_item(item: int) -> Any:
            try:
                return function(*rows[item]) if plain else form.call(function, rows[item])
            except ArgumentError as argument_error:
                given = values[form.own_names.index(argument_error.name or "")]
                if type(given) is _Each:
                    argument_error.at(min(item, len(given) - 1))
                raise form.error(argument_error) from None
            except Exception as error:
                error.add_note(f"{form.function}() raised this for item {item} of its lists")
                raise

        pool.run(run_item, range(count), consume, function)


def with_shortcut(shortcut: Callable[..., list[Any] | None]) -> Callable[[Result], Result]:
    """The list form first tries `shortcut(function, *arguments)`, which may decline with None."""

    def attach(function: Any) -> Any:
        function.shortcut = shortcut
        return function

    return attach


def _for_each(convert: Callable[[Any], Any], must_be_list: bool) -> Callable[[Any], Any]:
    convert_list = list_of(convert)
    if must_be_list:
        return lambda values: _Each(convert_list(values))
    return lambda value: _Each(convert_list(value)) if _is_list(value) else convert(value)


def _is_list(value: Any) -> bool:
    return isinstance(value, _LISTS)


def has_list_first(args: tuple[Any, ...], kwargs: dict[str, Any], single_name: str) -> bool:
    """Whether a call is to the list form, given the first parameter's name in the single form."""
    if args:
        return isinstance(args[0], _LISTS)
    return isinstance(kwargs.get(single_name, []), _LISTS) and bool(kwargs)


class Operation(Protocol[Options, Result]):
    @overload
    def __call__(self, g: Graph, /, *args: Options.args, **kwargs: Options.kwargs) -> Result: ...
    @overload
    def __call__(self, graphs: Sequence[Graph], /, *args: Any, **kwargs: Any) -> list[Result]: ...
    @overload
    def __call__(self, **kwargs: Any) -> Any: ...


def operation(
    function: Callable[Concatenate[Graph, Options], Result],
) -> Operation[Options, Result]:
    """Makes a function of graphs public: checks its arguments, and gives it a list form."""
    single = Signature(function)
    lists = ListForm(function, single)
    required = [
        annotation
        for annotation, default in zip(single.annotations, single.defaults, strict=True)
        if default is single.REQUIRED
    ]
    # With one or two graphs and nothing else, there is nothing to bind or convert.
    quick = len(required) if required in ([Graph], [Graph, Graph]) else -1
    target: Callable[..., Result] = function

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == quick and type(args[0]) is Graph is type(args[-1]) and not kwargs:
            try:
                return target(*args)
            except ArgumentError as argument_error:
                raise single.error(argument_error) from None
        if not has_list_first(args, kwargs, single.names[0]):
            return single.invoke(target, args, kwargs)
        return lists.map(args, kwargs)

    return call
