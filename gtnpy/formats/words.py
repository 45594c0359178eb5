"""Words from files whose stray bytes are kept, as Python's `surrogateescape` keeps them."""

import re
import warnings
from collections.abc import Collection

from gtnpy.formats.files import File

_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def has_undecoded_bytes(text: str) -> bool:
    return not text.isascii() and _ESCAPED_BYTE.search(text) is not None


def encoding_advice(kind: str) -> str:
    """`kind` is "lexicon", "model" or "table". Commands put their own option into the sentence."""
    return f"if the {kind} is in another encoding, name it with encoding="


def warn_of_undecoded(file: File, kind: str, encoding: str, words: Collection[str]) -> None:
    """Warns once of all the `words` that have such bytes, pointing at the call of `load`."""
    if not words:
        return
    count = "1 word has" if len(words) == 1 else f"{len(words):,} words have"
    example = next(iter(words))[:40]
    warnings.warn(
        f"{file}: {count} bytes that are not {encoding.upper()}, such as {example!r}, which are "
        f"kept as they are; {encoding_advice(kind)}",
        stacklevel=6,
    )
