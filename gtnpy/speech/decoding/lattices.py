"""The decoder's lattice: as a graph from tokens to words, and as its best different sentences."""

from collections.abc import Callable

import numpy as np

from gtnpy.core.constants import EPSILON, INT32, INT32_MAX, Array
from gtnpy.core.index import number_columns
from gtnpy.core.topology import EMPTY
from gtnpy.core.values import Value
from gtnpy.graph import Graph
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.ops.beam.lattice import Lattice, WeightSource
from gtnpy.ops.beam.memory import BACK_POINTER
from gtnpy.ops.listing.nbest import best_arcs
from gtnpy.speech.decoding.model import UNKNOWN_WORD
from gtnpy.speech.decoding.token_roles import SHARES_A_TOKEN
from gtnpy.speech.decoding.transcript import Hypothesis, PathEnd, Transcript
from gtnpy.speech.decoding.word_trie import ROOT, UNKNOWN
from gtnpy.speech.emissions import Frames
from gtnpy.tape.arc_maps import converted

_MAX_PATHS_PER_SENTENCE = 64  # Different paths can spell the same sentence, so more are tried.


def token_lattice(
    lattice: Lattice, emissions: Value, frames: Frames, blank: int, words: Array
) -> Graph:
    """`words` has each arc's output. Weights come from the emissions as they were given."""
    arcs = lattice.arcs
    times = arcs["frame"]
    is_final = arcs["token"] == NOTHING
    is_blank = arcs["token"] == blank
    columns = arcs["token"].copy()
    columns[is_blank] = frames.silent[times[is_blank]]

    # Padding, which may be -inf, counts as a certain blank. Final arcs come after the last frame.
    is_padding = np.append(frames.is_empty, False)[times]
    num_columns = len(emissions.weights) // max(len(frames.scores), 1)
    reads_emissions = ~is_final & ~is_padding & (columns < num_columns)
    columns_read = np.where(reads_emissions, columns, np.int32(NOTHING))
    from_emissions = WeightSource(emissions, lattice.emission_arcs(columns_read, num_columns))

    gains = converted(arcs["score"].copy(), len(arcs), emissions.dtype)
    from_gains = WeightSource(Value(EMPTY, gains, None), np.arange(len(arcs), dtype=INT32))
    allowed = reads_emissions | is_blank | is_final
    return lattice.as_graph(columns, words, from_emissions, from_gains, allowed)


def _distinct_outputs(lattice: Lattice, blank: int, words: Array) -> Array:
    """Output labels with which different sentences are different strings.

    Unknown words share a label, so they are told apart by the node at which they leave the trie,
    and by the tokens that follow. Words that share a token have that label too.
    """
    arcs = lattice.arcs
    tokens = arcs["token"]
    trie_nodes = np.full(len(lattice.node_flags), ROOT, INT32)
    trie_nodes[arcs["dst"]] = arcs["node"]
    last_tokens = np.full(len(lattice.node_flags), blank, INT32)
    last_tokens[arcs["dst"]] = tokens

    is_new_token = (tokens != last_tokens[arcs["src"]]) & (tokens != blank)
    shares_a_token = (arcs["last_token"] & SHARES_A_TOKEN) != 0
    spells_unknown = ((arcs["node"] == UNKNOWN) | shares_a_token) & is_new_token
    is_unknown = spells_unknown | (arcs["label"] == UNKNOWN_WORD)

    left_from = np.where(is_unknown, trie_nodes[arcs["src"]], np.int32(ROOT))
    spelt = np.where(spells_unknown, tokens, np.int32(NOTHING))
    outputs = number_columns(np.stack((words, left_from, spelt)))
    outputs[~is_unknown & (words == NOTHING)] = EPSILON
    return outputs


def acoustic_scores(arcs: Array, frames: Frames) -> Array:
    emits = arcs["token"] != NOTHING
    times = arcs["frame"][emits]
    scores = np.zeros(len(arcs))
    scores[emits] = frames.scores[times, arcs["token"][emits]] - frames.shifts[times]
    return scores


def _as_back_pointers(path: Array, acoustic: Array) -> Array:
    """Those that a search for the best path would have left. The path has an arc for each frame."""
    is_marked = path["label"] != NOTHING
    is_marked[0] = True
    is_marked[1:] |= path["token"][1:] != path["token"][:-1]
    times = np.flatnonzero(is_marked)
    pointers = np.empty(len(times), BACK_POINTER)
    pointers["previous"] = np.arange(len(times)) - 1
    pointers["frame"] = times
    pointers["token"] = path["token"][times]
    pointers["label"] = path["label"][times]
    pointers["acoustic_score"] = np.append(0, acoustic.cumsum())[times]
    return pointers


def sentence_of(transcript: Transcript, path: Array, acoustic: Array) -> Hypothesis:
    """From the arcs of one complete path."""
    pointers = _as_back_pointers(path, acoustic)
    acoustic_score = float(acoustic.sum())
    end = PathEnd(len(pointers) - 1, NOTHING, len(path) - 1, acoustic_score)
    text, words = transcript.ending_with(pointers, end)
    score = acoustic_score + float(path["score"].sum())
    lm_score = float(path["lm_score"].sum())
    return Hypothesis(text, words, score, acoustic_score, lm_score, complete=True)


def distinct_sentences(
    scored: Value, sentence: Callable[[Array], Hypothesis], n: int
) -> list[tuple[Array, Hypothesis]]:
    """The arcs and the sentence of at least `n` paths, best first, unless there are fewer texts."""
    num_paths = n
    while True:
        by_text: dict[str, tuple[Array, Hypothesis]] = {}
        paths = best_arcs(scored, num_paths, unique=True)
        for path in paths:
            found = sentence(path)
            by_text.setdefault(found.text, (path, found))
        is_exhausted = len(paths) < num_paths
        if len(by_text) >= n or is_exhausted or num_paths >= _MAX_PATHS_PER_SENTENCE * n:
            return list(by_text.values())
        num_paths = min(4 * num_paths, INT32_MAX)


def best_sentences(
    lattice: Lattice, frames: Frames, blank: int, words: Array, transcript: Transcript, n: int
) -> list[Hypothesis]:
    """At least `n` different ones, best first, unless the lattice has fewer."""
    arcs = lattice.arcs
    acoustic = acoustic_scores(arcs, frames)
    topology = lattice.topology(arcs["token"], _distinct_outputs(lattice, blank, words))
    scored = Value(topology, acoustic + arcs["score"], None)

    def sentence(path: Array) -> Hypothesis:
        return sentence_of(transcript, arcs.take(path), acoustic[path])

    return [found for _, found in distinct_sentences(scored, sentence, n)]
