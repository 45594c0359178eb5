"""Changing labels by a table."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import EPSILON, Array


class Renaming(NamedTuple):
    old: Array  # Rising.
    new: Array

    def applied(self, labels: Array) -> Array:
        """Labels that the table lacks stay as they are."""
        if not len(self.old):
            return labels
        places = self.old.searchsorted(labels)
        is_listed = self.old.take(places, mode="clip") == labels
        return np.where(is_listed, self.new.take(places, mode="clip"), labels)

    def gives_epsilon_a_label(self) -> bool:
        return bool((self.new[self.old == EPSILON] != EPSILON).any())

    def key(self) -> tuple[bytes, bytes]:
        return self.old.tobytes(), self.new.tobytes()
