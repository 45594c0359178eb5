"""A model's words, kept as one string of bytes until they are asked for."""

from collections.abc import Iterable
from typing import NamedTuple

BEGIN, END, UNKNOWN = "<s>", "</s>", "<unk>"


class Markers(NamedTuple):
    """The labels of <s>, </s> and <unk>, which every model has."""

    begin: int
    end: int
    unknown: int


MARKER_NAMES = (BEGIN, END, UNKNOWN)


class Vocabulary(NamedTuple):
    text: bytes  # In order of label, each word in UTF-8 and then a line feed.
    markers: Markers

    @staticmethod
    def of(words: Iterable[str], markers: Markers) -> "Vocabulary":
        return Vocabulary("\n".join([*words, ""]).encode(errors="surrogateescape"), markers)

    def words(self) -> list[str]:
        return self.text.decode(errors="surrogateescape").split("\n")[:-1]

    def num_integer_labels(self) -> int:
        """For a model estimated from labels, whose words are their digits. Otherwise it is 0."""
        count = self.markers.begin
        digits = "".join(f"{label}\n" for label in range(count)).encode()
        return count if self.text.startswith(digits) else 0
