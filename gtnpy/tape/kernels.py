"""Moving weights along arc maps, and gradients back. A negative index stands for no arc."""

from gtnpy.core.constants import Array
from gtnpy.jit.decorators import kernel, u32


@kernel
def take_pairs(first: Array, second: Array, indexes: Array, out: Array) -> None:
    """out = first[indexes[0]] + second[indexes[1]]."""
    for i in range(out.size):
        a, b = indexes[0, i], indexes[1, i]
        if a < 0:
            out[i] = second[b]
        else:
            out[i] = first[a] + second[b] if b >= 0 else first[a]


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
def add_columns(total: Array, columns: Array, values: Array) -> None:
    """total[:, columns] += values."""
    for row in range(len(values)):
        for i in range(values.shape[1]):
            total[row, u32(columns[i])] += values[row, i]
