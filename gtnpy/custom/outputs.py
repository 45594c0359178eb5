"""The arguments and results of a user's function, which mix graphs with other objects."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from gtnpy.core.constants import Array
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot, wrap
from gtnpy.tape.arc_maps import fitted, pieces
from gtnpy.tape.nodes import Parents, Rule, Tracked, outputs_of, record, split


def snapshot_graphs(items: Sequence[Any]) -> list[Any]:
    """The items, with each graph as its present Value, which later changes cannot reach."""
    return [snapshot(item) if isinstance(item, Graph) else item for item in items]


def wrap_values(items: Sequence[Any]) -> list[Any]:
    """The items, with each Value as a new graph."""
    return [wrap(item) if isinstance(item, Value) else item for item in items]


@dataclass(frozen=True)
class Outputs:
    """What a user's function returned. Its graphs become the results of one tape node."""

    items: list[Any]  # With each graph as a Value.
    container: type | None  # tuple or list, or None for a graph on its own.

    @classmethod
    def read(cls, function_name: str, returned: Any) -> "Outputs":
        kind = type(returned)
        if kind in (tuple, list):
            outputs = cls(snapshot_graphs(returned), kind)
        else:
            outputs = cls(snapshot_graphs([returned]), None)
        if not outputs.values:
            problem = f"must return a Graph, or a tuple with one, not this {kind.__name__}"
            raise TypeError(f"{function_name} {problem}")
        return outputs

    @property
    def values(self) -> list[Value]:
        return [item for item in self.items if isinstance(item, Value)]

    def detached(self) -> "Outputs":
        """What a gradient rule may keep: the graphs without history, and None for the rest."""
        items = [
            Value(item.topology, item.weights, None) if isinstance(item, Value) else None
            for item in self.items
        ]
        return Outputs(items, self.container)

    def with_weights(self, parts: Sequence[Tracked]) -> list[Any]:
        """The items, with each graph's weights and history taken from the next part."""
        remaining = iter(parts)
        items = []
        for item in self.items:
            if isinstance(item, Value):
                part = next(remaining)
                items.append(wrap(Value(item.topology, part.weights, part.node)))
            else:
                items.append(item)
        return items

    def attach(self, rule: Rule, parents: Parents) -> Any:
        """What the function returned, in the same form, with `rule` as its graphs' history."""
        node = record(rule, parents)
        parts = outputs_of(node, [value.weights for value in self.values])
        items = self.with_weights(parts)
        if self.container is None:
            return items[0]
        return self.container(items)

    def split_delta(self, delta: Array | Tracked) -> list[Tracked]:
        """Each graph's delta, in its own precision. The rule gets them joined end to end."""
        values = self.values
        sizes = [len(value.weights) for value in values]
        if isinstance(delta, Tracked):
            parts = cast(Sequence[Tracked], pieces(delta, sizes))
        else:
            parts = [Tracked(part, None) for part in split(delta, sizes)]
        return [
            fitted(part, len(value.weights), value.dtype)
            for part, value in zip(parts, values, strict=True)
        ]
