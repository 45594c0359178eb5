"""Moving weights along arc maps, and gradients back. A negative index stands for no arc."""

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import kernel, u32
from gtnpy.jit.spans import span


@kernel
def take_pairs(first: Array, second: Array, indexes: Array, out: Array) -> None:
    """out = first[indexes[0]] + second[indexes[1]]."""
    for arc in range(out.size):
        from_first = indexes[0, arc]
        from_second = indexes[1, arc]
        if from_first < 0:
            out[arc] = second[u32(from_second)]
        elif from_second < 0:
            out[arc] = first[u32(from_first)]
        else:
            out[arc] = first[u32(from_first)] + second[u32(from_second)]


@kernel
def add_at_pairs(first: Array, second: Array, indexes: Array, values: Array) -> None:
    """The transpose of `take_pairs`."""
    for i in range(values.size):
        if indexes[0, i] >= 0:
            first[u32(indexes[0, i])] += values[i]
        if indexes[1, i] >= 0:
            second[u32(indexes[1, i])] += values[i]


@kernel
def add_vectors(first: Array, second: Array, out: Array) -> None:
    for i in range(out.size):
        out[i] = first[i] + second[i]


@kernel
def add_at(total: Array, indexes: Array, values: Array) -> None:
    """total[indexes] += values, where indexes may repeat."""
    for i in range(values.size):
        if indexes[i] >= 0:
            total[u32(indexes[i])] += values[i]


@kernel
def add_columns(total: Array, num_classes: int, columns: Array, values: Array) -> None:
    """total[:, columns] += values, for two matrices that are flat."""
    if columns.size:
        for row in range(values.size // columns.size):
            target = span(total, row * num_classes, num_classes)
            source = span(values, row * columns.size, columns.size)
            for column in range(columns.size):
                target[u32(columns[column])] += source[column]
