"""Forced alignment."""

import itertools
import math
import weakref
from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np

from gtnpy.arguments import Unfit, checked
from gtnpy.graph import Graph
from gtnpy.kernels.jit import Array
from gtnpy.ops.best import viterbi_path
from gtnpy.ops.compose import compose
from gtnpy.ops.creations import emissions_graph
from gtnpy.speech.emissions import Emissions, Span, TokensWithBlank, normalisers, word_span
from gtnpy.speech.lm.ngram import Words
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.spelling import AnyLexicon, Speller, Spelling
from gtnpy.speech.text.tokens import Tokens

# A wildcard scores a frame's best token less one of these, so that real tokens keep what fits them.
_WILDCARD_COST, _WILDCARD_BLANK_COST = math.log(2), 0.01
_NO_WORD = -1
Nodes: TypeAlias = list[int]
# Indexing a lexicon costs more than aligning, so each keeps its last speller for as long as it lives.
_spellers: weakref.WeakKeyDictionary[Lexicon, Speller] = weakref.WeakKeyDictionary()


def _speller(tokens: Tokens, lexicon: Lexicon | None) -> Speller:
    if lexicon is None:
        return Speller(tokens, None)
    speller = _spellers.get(lexicon)
    if speller is None or speller.tokens != tokens:
        speller = _spellers[lexicon] = Speller(tokens, lexicon)
    return speller


class Alignment(NamedTuple):
    """The best path's log-probability, its token for each frame, and its words' and tokens' spans."""

    score: float
    path: list[int]
    words: list[Span]
    tokens: list[Span]


class _Transcript:
    """CTC's graph for words with several spellings. An arc's output is the node that it enters."""

    def __init__(self, words: list[list[Spelling]], tokens: Tokens) -> None:
        self.blank, self.delimiter, self.wildcard = tokens.blank or 0, tokens.delimiter, len(tokens)
        self.labels: list[int] = []
        self.owners: list[int] = []
        self.arcs: list[tuple[int, int]] = []
        ends = self._gap([self._node([], self.blank, _NO_WORD)], optional=True)
        for index, spellings in enumerate(words):
            last = [self._spelt(ends, spelling, index) for spelling in spellings]
            ends = self._pause(
                [*itertools.chain(*last)] or [self._node(ends, self.wildcard, index)]
            )
            ends = self._gap(
                ends, optional=not (spellings and words[index + 1 : index + 2] and words[index + 1])
            )
        self.accept = ends

    def _node(self, after: Nodes, label: int, owner: int) -> int:
        node = len(self.labels)
        self.labels.append(label)
        self.owners.append(owner)
        may_repeat = label == self.wildcard
        self.arcs += [
            (node, node),
            *((n, node) for n in after if may_repeat or self.labels[n] != label),
        ]
        return node

    def _pause(self, nodes: Nodes) -> Nodes:
        return [*nodes, self._node(nodes, self.blank, _NO_WORD)]

    def _gap(self, ends: Nodes, optional: bool) -> Nodes:
        if self.delimiter is None:
            return ends
        return self._pause([self._node(ends, self.delimiter, _NO_WORD)]) + ends * optional

    def _spelt(self, ends: Nodes, spelling: Spelling, owner: int) -> Nodes:
        entering: dict[int, Nodes] = defaultdict(list)
        for place, arcs in itertools.groupby(spelling, lambda arc: arc[0]):
            after = self._pause(entering[place]) if place else ends
            for _, to, token in arcs:
                entering[to].append(self._node(after, token, owner))
        return entering[max(entering)]

    def graph(self) -> Graph:
        src, dst = np.array(self.arcs).T
        labels = np.array(self.labels)[dst]
        return Graph.from_arrays(
            src, dst, labels, dst, start=[0], accept=self.accept, calc_grad=False
        )

    def fewest_frames(self) -> int:
        frames = [0] + [len(self.labels)] * (len(self.labels) - 1)
        for src, dst in self.arcs:
            frames[dst] = min(frames[dst], frames[src] + 1)
        return min(frames[node] for node in self.accept)


def _with_wildcard(scores: Array, blank: int) -> Array:
    anything = np.maximum(
        scores.max(axis=1) - _WILDCARD_COST, scores[:, blank] - _WILDCARD_BLANK_COST
    )
    return np.column_stack((scores, anything))


@checked
def align(
    emissions: Emissions, text: Words, tokens: TokensWithBlank, *, lexicon: AnyLexicon | None = None
) -> Alignment:
    """The best alignment of a transcript to a CTC model's frames x tokens log-probabilities or logits.

    Letter case, and punctuation that the tokens lack, are ignored. A word takes the best of its
    spellings: those in `lexicon`, or else every split into tokens. `*`, and any word that cannot be
    spelt, is a wildcard for one frame or more of anything. The word delimiter is optional at both ends.
    """
    shifts, speller = normalisers(emissions, tokens), _speller(tokens, lexicon)
    spellings = {word: speller.spellings(word) for word in set(text)}
    if (
        not any(spellings.values())
        and any(letter.isalpha() for word in text for letter in word)
        and len(text) > 2
    ):
        why = (
            "is in the lexicon"
            if lexicon
            else "can be spelt with these tokens; phones need a lexicon"
        )
        raise Unfit(ValueError, f"has no word that {why}", "text")
    transcript = _Transcript([spellings[word] for word in text], tokens)
    if (needed := transcript.fewest_frames()) > len(emissions):
        problem = f"needs {needed} frames for its tokens, but there are {len(emissions)}"
        raise Unfit(ValueError, problem, "text")
    scores = emissions if all(spellings.values()) else _with_wildcard(emissions, tokens.blank)
    best = viterbi_path(compose(emissions_graph(scores, calc_grad=False), transcript.graph()))
    if not best.num_nodes():
        raise Unfit(ValueError, "needs tokens that the emissions give probability 0", "text")

    path, wild = best.ilabels.copy(), best.ilabels == transcript.wildcard
    path[wild] = emissions[wild].argmax(axis=1)
    heard = np.append(0, (emissions[np.arange(len(path)), path] - shifts).cumsum())
    edges = np.flatnonzero(np.diff(best.olabels, prepend=-1, append=-1)).tolist()
    token_spans, parts = [], defaultdict(list)
    for (start, end), node in zip(
        itertools.pairwise(edges), best.olabels[edges[:-1]].tolist(), strict=True
    ):
        label, total = transcript.labels[node], float(heard[end] - heard[start])
        if label != tokens.blank:
            symbol = "*" if label == transcript.wildcard else tokens[label]
            token_spans.append(
                word_span(symbol, [(start, end, total)], label == transcript.wildcard)
            )
            if symbol != tokens.word_mark and label != tokens.delimiter:
                parts[transcript.owners[node]].append((start, end, total))
    words = [word_span(word, parts[index], not spellings[word]) for index, word in enumerate(text)]
    return Alignment(float(heard[-1]), path.tolist(), words, token_spans)
