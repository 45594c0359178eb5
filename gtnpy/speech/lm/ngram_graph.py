"""A back-off n-gram model as a graph, with a node for each state of its trie.

This is the usual grammar transducer G: an arc for each n-gram, and from each history a back-off
arc to a shorter one.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import EPSILON, FAILURE, Array
from gtnpy.graph import Graph
from gtnpy.speech.lm.ngram_kernels import FIRST_UNIGRAM, Trie, score_words, states_after
from gtnpy.speech.lm.trie import Listing
from gtnpy.speech.lm.vocabulary import Markers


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
    """Makes the graph of a trie."""

    def __init__(self, trie: Trie, markers: Markers) -> None:
        self.trie = trie
        self.markers = markers

        entries = np.arange(len(trie.scores), dtype=np.int32)
        self.next_states = states_after(tuple(trie), entries)
        is_state = self.next_states == entries
        self.states = entries[is_state]
        self.node_of = is_state.cumsum(dtype=np.int32) - 1  # For the entries that are states.
        self.accept_node = len(self.states)

        # The n-grams are all the entries but the empty history. Each leaves its parent's node.
        num_children = np.diff(trie.first_children)
        self.ngram_src = self.node_of[: len(num_children)].repeat(num_children)
        self.ngram_words = Listing(trie).last_words[FIRST_UNIGRAM:]
        self.ngram_scores = trie.scores[FIRST_UNIGRAM:]

    def _word_arcs(self) -> _Arcs:
        words = self.ngram_words
        is_word = (words != self.markers.begin) & (words != self.markers.end)
        # A label that a model of integers never saw. A longer n-gram of -inf stops backing off.
        is_word &= (self.ngram_scores > -np.inf) | (self.ngram_src != 0)
        labels = words[is_word]
        return _Arcs(
            src=self.ngram_src[is_word],
            dst=self.node_of[self.next_states[FIRST_UNIGRAM:][is_word]],
            ilabels=labels,
            olabels=labels,
            weights=self.ngram_scores[is_word],
        )

    def _back_off_arcs(self, label: int) -> _Arcs:
        states = self.states[1:]  # The empty history has nothing to back off to.
        return _Arcs(
            src=self.node_of[states],
            dst=self.node_of[self.next_states[self.trie.suffixes[states]]],
            ilabels=label,
            olabels=FAILURE if label == FAILURE else EPSILON,
            weights=self.trie.back_off_scores[states],
        )

    def _end_arcs(self, back_off_label: int) -> _Arcs:
        """The epsilon arcs for </s>, which enter the accept node."""
        if back_off_label == FAILURE:
            # No path takes a failure arc to reach an epsilon arc, so every state needs its own.
            src = self.node_of[self.states]
            ends = np.full(len(self.states), self.markers.end, np.int32)
            weights = score_words(tuple(self.trie), self.states.copy(), ends)
        else:
            is_end = self.ngram_words == self.markers.end
            src = self.ngram_src[is_end]
            weights = self.ngram_scores[is_end]
        return _Arcs(src, self.accept_node, EPSILON, EPSILON, weights)

    def graph(self, back_off_label: int, calc_grad: bool) -> Graph:
        arcs = _joined(
            self._word_arcs(), self._back_off_arcs(back_off_label), self._end_arcs(back_off_label)
        )
        return Graph.from_arrays(
            *arcs,
            start=[self.node_of[self.next_states[FIRST_UNIGRAM + self.markers.begin]]],
            accept=[self.accept_node],
            calc_grad=calc_grad,
            dtype=np.float32,
        )
