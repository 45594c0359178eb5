"""The *columns* of a batch: for each item, the classes whose scores are gathered for the recursion.

They are a matrix of items x width. A row that has fewer classes ends in `NO_CLASS`, where the
gathered array has class 0 again.
"""

from collections.abc import Sequence

import numpy as np

from gtnpy.core.constants import Array
from gtnpy.recursions.batches import Targets

NO_CLASS = -1


def used_classes(labels_by_item: Sequence[Array], num_classes: int) -> Array:
    """A mask of items x classes. Labels that are no class, such as epsilon, are passed over."""
    is_used = np.zeros((len(labels_by_item), num_classes), bool)
    for own, labels in zip(is_used, labels_by_item, strict=True):
        own[labels[(labels >= 0) & (labels < num_classes)]] = True
    return is_used


def columns_of(is_used: Array, width: int) -> Array:
    items, classes = is_used.nonzero()
    counts = np.bincount(items, minlength=len(is_used))
    return Targets(classes, counts).padded(width, NO_CLASS)


def target_columns(targets: Targets, blank: int, num_classes: int, width: int) -> Array:
    """The blank, and then each target's distinct tokens."""
    pairs = np.unique(targets.items() * num_classes + targets.tokens)
    items, tokens = np.divmod(pairs, num_classes)
    distinct = Targets(tokens, np.bincount(items, minlength=len(targets.lengths)))
    blanks = np.full((len(targets.lengths), 1), blank)
    return np.hstack((blanks, distinct.padded(width - 1, NO_CLASS)))


def as_places(targets: Targets, columns: Array, num_classes: int) -> Targets:
    """Each token as its place among its item's columns. If it is there twice, one place is used."""
    places = np.zeros((len(columns), num_classes + 1), np.int32)  # The last is for no class.
    np.put_along_axis(places, columns, np.arange(columns.shape[1], dtype=np.int32), axis=1)
    return Targets(places[targets.items(), targets.tokens], targets.lengths)


def expanded(gathered: Array, columns: Array, num_classes: int) -> Array:
    """Batch x frames x classes again, with zeros for the classes that were left behind."""
    whole = np.zeros((*gathered.shape[:2], num_classes), gathered.dtype)
    items, places = (columns != NO_CLASS).nonzero()
    whole[items, :, columns[items, places]] = gathered[items, :, places]
    return whole


def narrowed(whole: Array, columns: Array) -> Array:
    """The transpose of `expanded`."""
    gathered = np.zeros((*whole.shape[:2], columns.shape[1]), whole.dtype)
    items, places = (columns != NO_CLASS).nonzero()
    gathered[items, :, places] = whole[items, :, columns[items, places]]
    return gathered
