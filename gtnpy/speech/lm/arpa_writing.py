"""Writing a model in the ARPA format."""

import functools
import gzip
from typing import Any, BinaryIO

import numpy as np

from gtnpy.core.constants import FLOAT32
from gtnpy.core.progress import progress_bar
from gtnpy.core.threads import pool
from gtnpy.formats.fields import NEWLINE
from gtnpy.formats.printing_kernels import WIDEST_FLOAT
from gtnpy.speech.lm.arpa_kernels import write_section
from gtnpy.speech.lm.ngram_kernels import Trie
from gtnpy.speech.lm.trie import Listing
from gtnpy.speech.lm.vocabulary import MARKER_NAMES, Vocabulary

_PARTS_A_THREAD = 4  # This many are printed before any more, which bounds the memory.
_COMPRESSION = 4  # Twice as fast as gzip's default, for a file that is a twentieth larger.


class _Printer:
    def __init__(self, vocabulary: Vocabulary, trie: Trie, is_gzipped: bool) -> None:
        words = vocabulary.words()
        for label, name in zip(vocabulary.markers, MARKER_NAMES, strict=True):
            words[label] = name  # KenLM does not know them in capitals.
        self.letters = np.frombuffer(Vocabulary.of(words, vocabulary.markers).text, np.uint8)
        self.starts = np.append(0, np.flatnonzero(self.letters == NEWLINE) + 1)
        self.widths = np.diff(self.starts)
        self.listing = Listing(trie)
        self.is_gzipped = is_gzipped
        # KenLM refuses a model that has no section for bigrams.
        self.counts = [*map(len, self.listing.levels), 0][: max(len(self.listing.levels), 2)]

    def packed(self, text: Any) -> Any:
        """A gzip file may be several such members, so threads can share the work."""
        return gzip.compress(text, _COMPRESSION, mtime=0) if self.is_gzipped else text

    def header(self) -> Any:
        lines = [f"ngram {order}={count}\n" for order, count in enumerate(self.counts, 1)]
        return self.packed("".join(["\\data\\\n", *lines]).encode())

    def lines(self, order: int, part: range) -> Any:
        trie = self.listing.trie
        words = self.listing.words(order, part)
        scores = trie.scores[part.start : part.stop]
        back_off_scores = trie.back_off_scores[part.start : part.stop]
        if order == len(self.counts):
            back_off_scores = np.zeros(0, FLOAT32)
        out = np.empty(self.widths.take(words).sum() + 2 * WIDEST_FLOAT * len(part), np.uint8)
        size = write_section(self.letters, self.starts, words, scores, back_off_scores, out)
        return self.packed(out[:size].data)


def write_arpa(file: BinaryIO, vocabulary: Vocabulary, trie: Trie, is_gzipped: bool) -> None:
    printer = _Printer(vocabulary, trie, is_gzipped)
    file.write(printer.header())
    step = _PARTS_A_THREAD * pool.size()

    def write(data: Any) -> None:
        file.write(data)

    with progress_bar("writing", sum(printer.counts), " n-grams") as bar:
        for order in range(1, len(printer.counts) + 1):
            write(printer.packed(f"\n\\{order}-grams:\n".encode()))
            parts = list(printer.listing.parts(order))
            for first in range(0, len(parts), step):
                some = parts[first : first + step]
                pool.run(functools.partial(printer.lines, order), some, write, write_section)
                bar.update(sum(map(len, some)))
    write(printer.packed(b"\n\\end\\\n"))
