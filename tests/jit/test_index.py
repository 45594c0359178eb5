"""The shared sorts and tables, against NumPy's and Python's."""

import numpy as np
import pytest

from gtnpy.core.index import group_by, number_columns, order_by_label, sort_range
from gtnpy.jit.decorators import kernel

SIZES = [0, 1, 20, 21, 511, 512, 1023, 3000]


@kernel
def sort_all_but_the_ends(keys):
    sort_range(keys, 1, keys.size - 1)


@kernel
def group_into(keys, order, bounds, items):
    found_bounds, found_items = group_by(keys, bounds.size - 1, order)
    for key in range(bounds.size):
        bounds[key] = found_bounds[key]
    for i in range(items.size):
        items[i] = found_items[i]


@pytest.mark.parametrize("size", SIZES)
def test_sort_range(size):
    rng = np.random.default_rng(size)
    anything = rng.integers(-(2**63), 2**63, size)
    labelled_arcs = (rng.integers(-3, 5000, size) << 32) + np.arange(size)
    for inner in (anything, labelled_arcs, np.sort(anything), anything % 7):
        keys = np.concatenate(([9], inner, [-9]))
        sort_all_but_the_ends(keys)
        assert keys.tolist() == [9, *sorted(inner.tolist()), -9]


@pytest.mark.parametrize("size", SIZES)
def test_group_by(size):
    rng = np.random.default_rng(size)
    shuffled = rng.integers(0, 30, size, np.int32)
    for keys in (shuffled, np.sort(shuffled)):
        for order in (keys[:0], rng.permutation(size).astype(np.int32)):
            bounds = np.empty(33, np.int32)
            items = np.empty(size, np.int32)
            group_into(keys, order, bounds, items)
            assert items.tolist() == sorted(order.tolist() or range(size), key=keys.__getitem__)
            assert bounds.tolist() == np.searchsorted(np.sort(keys), range(33)).tolist()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("highest", [5, 2**31 - 1])
def test_order_by_label(size, highest):
    labels = np.random.default_rng(size).integers(-3, highest, size, np.int32)
    assert order_by_label(labels).tolist() == np.argsort(labels, kind="stable").tolist()


@pytest.mark.parametrize("size", SIZES)
def test_number_columns(size):
    rows = np.random.default_rng(size).integers(-3, 6, (3, size), np.int32)
    numbers = {}
    expected = [numbers.setdefault(tuple(column), len(numbers)) for column in rows.T.tolist()]
    assert number_columns(rows).tolist() == expected
