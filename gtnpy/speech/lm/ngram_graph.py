"""A back-off n-gram model as a graph, with a node for each state of its trie.

This is the usual grammar transducer G: an arc for each n-gram, and from each history a back-off
arc to a shorter one.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import EPSILON, FAILURE, Array
from gtnpy.graph import Graph
from gtnpy.speech.lm.ngram_kernels import (
    BACK_OFF,
    BACK_OFF_SCORE,
    FIRST_CHILD,
    NEXT_STATE,
    SCORE,
    WORD_OF,
    score_words,
)


class _Arcs(NamedTuple):
    """Arcs as columns. A single number stands for a column that has it throughout."""

    src: Array
    dst: Array | int
    ilabels: Array | int
    olabels: Array | int
    weights: Array


def _joined(*groups: _Arcs) -> _Arcs:
    full_groups = [np.broadcast_arrays(*group) for group in groups]
    return _Arcs(*(np.concatenate(column) for column in zip(*full_groups, strict=True)))


class GraphBuilder:
    """Makes the graph of a trie. The labels are those of <s> and </s>."""

    def __init__(self, links: Array, scores: Array, begin_label: int, end_label: int) -> None:
        self.links = links
        self.scores = scores
        self.begin_label = begin_label
        self.end_label = end_label

        entries = np.arange(len(links) - 1, dtype=np.int32)
        is_state = links[:-1, NEXT_STATE] == entries
        self.states = entries[is_state]
        self.node_of = is_state.cumsum(dtype=np.int32) - 1  # For the entries that are states.
        self.accept_node = len(self.states)

        # The n-grams are all the entries but the empty history. Each leaves its parent's node.
        self.ngram_src = self.node_of.repeat(np.diff(links[:, FIRST_CHILD]))
        self.ngram_words = links[1:-1, WORD_OF]
        self.ngram_next_states = links[1:-1, NEXT_STATE]
        self.ngram_scores = scores[1:-1, SCORE]

    def _word_arcs(self) -> _Arcs:
        is_word = (self.ngram_words != self.begin_label) & (self.ngram_words != self.end_label)
        labels = self.ngram_words[is_word]
        return _Arcs(
            src=self.ngram_src[is_word],
            dst=self.node_of[self.ngram_next_states[is_word]],
            ilabels=labels,
            olabels=labels,
            weights=self.ngram_scores[is_word],
        )

    def _back_off_arcs(self, label: int) -> _Arcs:
        states = self.states[1:]  # The empty history has nothing to back off to.
        return _Arcs(
            src=self.node_of[states],
            dst=self.node_of[self.links[states, BACK_OFF]],
            ilabels=label,
            olabels=FAILURE if label == FAILURE else EPSILON,
            weights=self.scores[states, BACK_OFF_SCORE],
        )

    def _end_arcs(self, back_off_label: int) -> _Arcs:
        """The epsilon arcs for </s>, which enter the accept node."""
        if back_off_label == FAILURE:
            # No path takes a failure arc to reach an epsilon arc, so every state needs its own.
            src = self.node_of[self.states]
            ends = np.full(len(self.states), self.end_label, np.int32)
            weights = score_words(self.links, self.scores, self.states, ends, is_sentence=False)
        else:
            is_end = self.ngram_words == self.end_label
            src = self.ngram_src[is_end]
            weights = self.ngram_scores[is_end]
        return _Arcs(src, self.accept_node, EPSILON, EPSILON, weights)

    def graph(self, start_state: int, back_off_label: int, calc_grad: bool) -> Graph:
        arcs = _joined(
            self._word_arcs(), self._back_off_arcs(back_off_label), self._end_arcs(back_off_label)
        )
        return Graph.from_arrays(
            *arcs,
            start=[self.node_of[start_state]],
            accept=[self.accept_node],
            calc_grad=calc_grad,
            dtype=np.float32,
        )
