"""The words that a search considered, with their times and scores."""

import functools
from collections import defaultdict
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.arguments import Count, Finite, as_int, checked
from gtnpy.core.constants import Array
from gtnpy.core.values import Value
from gtnpy.graph import Graph, wrap
from gtnpy.ops.distances.distances import Distances
from gtnpy.speech.decoding import rescoring
from gtnpy.speech.decoding.lattices import distinct_sentences
from gtnpy.speech.decoding.rescoring import Fusion
from gtnpy.speech.decoding.transcript import Hypothesis
from gtnpy.speech.decoding.word_arcs import LatticeWord, WordPaths, topology_of
from gtnpy.speech.lm.ngram import NgramLM, Share, as_lm
from gtnpy.speech.spans import Span

Rescorer: TypeAlias = Annotated[
    Any, lambda value: value if callable(value) else as_lm(value), "NgramLM | PathLike | Callable"
]


class WordArc(NamedTuple):
    """A word of a `WordLattice`, between two of its nodes.

    Attributes:
        src: The node before it.
        dst: The node after it.
        text: The word, or nothing for the silence that ends a sentence.
        start: Its first frame.
        end: The frame after its last.
        acoustic_score: The log-probability of its frames and of the silence beside it.
        lm_score: The language model's score, not weighted. On a sentence's last arc it includes the
            end.
        posterior: The share of all paths' probability that passes through the arc.
    """

    src: int
    dst: int
    text: str
    start: int
    end: int
    acoustic_score: float
    lm_score: float
    posterior: float


class WordLattice:
    """Sentences as paths of words. `Decoder.word_lattice` makes one.

    A word has an arc for each pair of boundaries between which it may lie, with its best alignment
    there. `words` gives the text of each label, and a word outside the vocabulary is spelt out.
    """

    def __init__(
        self, arcs: Array, words: list[LatticeWord], paths: WordPaths, fusion: Fusion
    ) -> None:
        self._arcs = arcs
        self._words = words
        self._paths = paths
        self._fusion = fusion
        self._scored = Value(
            topology_of(arcs["src"], arcs["dst"], arcs["word"]), arcs["score"].copy(), None
        )
        self.words = {label: word.text for label, word in enumerate(words)}

    def __repr__(self) -> str:
        return f"<WordLattice of {len(self._arcs):,} arcs and {len(self.words):,} different words>"

    @property
    def graph(self) -> Graph:
        """An acceptor over the labels of `words`, whose arc i is `arcs[i]` with its whole score."""
        return wrap(Value(self._scored.topology, self._scored.weights.copy(), None))

    @functools.cached_property
    def _arc_posteriors(self) -> Array:
        topology, weights = self._scored.topology, self._scored.weights
        before = Distances(topology, weights, "log", to_accept=False).weights
        after = Distances(topology, weights, "log", to_accept=True).weights
        through = before[self._arcs["src"]] + weights + after[self._arcs["dst"]]
        return np.exp(np.minimum(through - max(after[0], np.finfo(float).min), 0))

    @functools.cached_property
    def arcs(self) -> list[WordArc]:
        """Sorted by source. Node 0 starts, and the highest accepts."""
        names = ["src", "dst", "word", "start", "end", "acoustic_score", "lm_score"]
        rows = zip(self._arcs[names].tolist(), self._arc_posteriors.tolist(), strict=True)
        return [
            WordArc(src, dst, self.words.get(word, ""), start, end, acoustic, lm, posterior)
            for (src, dst, word, start, end, acoustic, lm), posterior in rows
        ]

    def posteriors(self) -> list[Span]:
        """Each word that may have been said, in order of time, with its posterior as its confidence.

        A word's arcs count together if they cover the middle frame of the likeliest of them.
        """
        found: dict[str, list[Span]] = defaultdict(list)
        at_frame: dict[tuple[str, int], int] = {}
        for arc in sorted(self.arcs, key=lambda arc: -arc.posterior):
            if not arc.text:
                continue
            spans = found[arc.text]
            keys = ((arc.text, frame) for frame in range(arc.start, arc.end))
            place = next((at_frame[key] for key in keys if key in at_frame), len(spans))
            if place == len(spans):
                at_frame[arc.text, (arc.start + arc.end) // 2] = place
                spans.append(Span(arc.text, arc.start, arc.end, 0.0))
            total = min(spans[place].confidence + arc.posterior, 1.0)
            spans[place] = spans[place]._replace(confidence=total)
        every_span = (span for spans in found.values() for span in spans)
        return sorted(every_span, key=lambda span: (span.start, -span.confidence))

    def _best_paths(self, n: int) -> list[tuple[Array, Hypothesis]]:
        def sentence(path: Array) -> Hypothesis:
            return self._paths.sentence(self._arcs.take(path))

        return distinct_sentences(self._scored, sentence, n)[:n]

    @checked
    def nbest(self, n: Count) -> list[Hypothesis]:
        """Up to `n` different sentences, ranked by their best paths."""
        return [sentence for _, sentence in self._best_paths(n)]

    @checked
    def rescore(
        self,
        lm: Rescorer,
        *,
        lm_weight: Finite | None = None,
        word_score: Finite | None = None,
        share: Share = 1.0,
        n: Annotated[int, lambda count: as_int(count, 1)] = 100,
    ) -> "WordLattice":
        """A lattice with the scores of another language model in place of the present ones.

        Args:
            lm: An `NgramLM` over words, or its file. Or a function that takes a list of sentences
                and returns a natural-log probability for each.
            lm_weight: By default the decoder's.
            word_score: By default the decoder's.
            share: The new scores' share, from 0 to 1. The old ones keep the rest.
            n: For a function, how many of the best sentences it is given. The result holds only
                those.
        """
        own = self._fusion
        fusion = Fusion(
            own.lm_weight if lm_weight is None else lm_weight,
            own.word_score if word_score is None else word_score,
            own.unknown_score,
            share,
        )
        if isinstance(lm, NgramLM):
            vocabulary = self._paths.transcript.vocabulary
            arcs = rescoring.by_model(self._arcs, self._words, vocabulary, lm, fusion)
        else:
            best = self._best_paths(n)
            if not best:
                return self
            paths = [self._arcs.take(path) for path, _ in best]
            arcs = rescoring.by_function(paths, [each.text for _, each in best], lm, fusion)
        return WordLattice(arcs, self._words, self._paths, fusion)
