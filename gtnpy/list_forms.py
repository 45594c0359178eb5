"""`@operation`, which makes a function of graphs public, and the list forms that it adds."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, overload

from gtnpy.core.arguments import ArgumentError, list_of
from gtnpy.core.shown_types import with_shown_types
from gtnpy.core.signature import Signature
from gtnpy.core.threads import pool
from gtnpy.graph import Graph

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


class _PerItem(list[Any]):
    """An argument of a list form that was given as a list."""


class _ItemError(Exception):
    """Carries an item's number and its error up to the list form, which knows the names."""

    def __init__(self, item: int, error: Exception) -> None:
        self.item = item
        self.error = error


def for_each(
    function: Callable[..., Result],
    *lists: Sequence[Any],
    consume: Callable[[Result], None] | None = None,
    **options: Any,
) -> list[Result]:
    """`function` on the items of lists of one length, on all cores. Only for use in a list form.

    With `consume`, that takes each result in turn, and none is returned.
    """
    rows = list(zip(*lists, strict=True))
    results: list[Result] = []
    by_item = {
        name: _repeated(value, len(rows))
        for name, value in options.items()
        if type(value) is _PerItem
    }

    def run_item(item: int) -> Result:
        own = options | {name: by_item[name][item] for name in by_item} if by_item else options
        try:
            return function(*rows[item], **own)
        except Exception as error:
            raise _ItemError(item, error) from None

    pool.run(run_item, range(len(rows)), consume or results.append, function)
    return results


def batched(whole: Callable[..., Any]) -> Callable[[Result], Result]:
    """Gives an op a list form of its own, in place of a call for each item. It goes under `@operation`.

    `whole` gets a list of the full length for each positional parameter, and the keyword-only ones
    as they are. It may return None, to leave the lists to be done item by item.
    """

    def attach(function: Any) -> Any:
        function.batched = whole
        return function

    return attach


def _per_item(convert: Callable[[Any], Any], must_be_list: bool) -> Callable[[Any], Any]:
    convert_list = list_of(convert)

    def convert_argument(value: Any) -> Any:
        if must_be_list and isinstance(value, Graph):
            problem = "must be a list, not Graph; write [graph] to share one among the items"
            raise ArgumentError(TypeError, problem)
        if must_be_list or isinstance(value, _LISTS):
            return _PerItem(convert_list(value))
        return convert(value)

    return convert_argument


def _plural_signature(single: Signature) -> Signature:
    plural = copy.copy(single)
    plural.names = [_PLURALS.get(name, name) for name in single.names]
    if "graphs2" not in plural.names:
        plural.names = ["graphs" if name == "graphs1" else name for name in plural.names]
    plural.converters = list(single.converters)
    plural.defaults = list(single.defaults)
    for index in range(single.positional):
        must_be_list = single.names[index] in _PLURALS or single.annotations[index] is Graph
        plural.converters[index] = _per_item(single.converters[index], must_be_list)
        if must_be_list and single.defaults[index] is not single.REQUIRED:
            plural.defaults[index] = _PerItem([single.defaults[index]])
    for index in range(single.positional, len(single.names)):
        if single.annotations[index] == Graph | None:
            plural.converters[index] = _per_item(single.converters[index], must_be_list=False)
    return plural


class ListForm:
    """Calls a function on each item of its list arguments. A list of one item is repeated.

    Graphs must come in lists. Any other argument is a list, or one value for all items, as
    keyword-only ones are unless they are graphs.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.whole = getattr(function, "batched", None)
        self.signature = _plural_signature(Signature(function))

    def __call__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        signature = self.signature
        values = signature.bind(args, kwargs)
        count = self._count_items(values)
        lists = [_repeated(value, count) for value in values[: signature.positional]]
        options = dict(list(zip(signature.own_names, values, strict=True))[signature.positional :])
        try:
            results = self.whole(*lists, **options) if self.whole and count else None
            return for_each(self.function, *lists, **options) if results is None else results
        except _ItemError as failure:
            raise self._explained(failure, values) from None

    def _count_items(self, values: list[Any]) -> int:
        """The longest list's length. A list of one item fits any other, even an empty one."""
        lengths = {len(value) for value in values if type(value) is _PerItem}
        count = max(lengths - {1}, default=1)
        for index, value in enumerate(values):
            if type(value) is _PerItem and len(value) not in (1, count):
                problem = f"has {len(value)} items, but must have 1 or, like the longest, {count}"
                raise self.signature.error(ArgumentError(RuntimeError, problem), index)
        return count

    def _explained(self, failure: _ItemError, values: list[Any]) -> Exception:
        signature = self.signature
        error = failure.error
        del failure.error  # The traceback's frames must not hold the error, in a cycle.
        if not isinstance(error, ArgumentError):
            error.add_note(
                f"{signature.function}() raised this for item {failure.item} of its lists"
            )
            return error
        given = values[signature.own_names.index(error.name or "")]
        if type(given) is _PerItem:
            error.at(min(failure.item, len(given) - 1))
        return signature.error(error)


def _repeated(value: Any, count: int) -> list[Any]:
    if type(value) is not _PerItem:
        return [value] * count
    return value * count if len(value) == 1 else value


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
    list_form = ListForm(function)
    required = [
        annotation
        for annotation, default in zip(single.annotations, single.defaults, strict=True)
        if default is single.REQUIRED
    ]
    # With one or two graphs and nothing else, there is nothing to bind or convert.
    num_graphs = len(required) if required in ([Graph], [Graph, Graph]) else None
    target: Callable[..., Result] = function

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) == num_graphs and type(args[0]) is Graph is type(args[-1]) and not kwargs:
            try:
                return target(*args)
            except ArgumentError as error:
                raise single.error(error) from None
        if has_list_first(args, kwargs, single.names[0]):
            return list_form(args, kwargs)
        return single.invoke(target, args, kwargs)

    return with_shown_types(call, single.declared)
