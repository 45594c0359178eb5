"""The paths that a search kept: as a graph, and as different sentences."""

import numpy as np

from gtnpy.core.constants import EPSILON, INT32, INT32_MAX, Array
from gtnpy.core.index import number_columns
from gtnpy.core.topology import EMPTY
from gtnpy.core.values import Value
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.beam import kernels as beam
from gtnpy.ops.beam.kernels import FRAME, LABEL, LAST, LINK, NOTHING, PLACE, TARGET, TOKEN
from gtnpy.ops.beam.search import Search
from gtnpy.ops.listing.nbest import best_arcs
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import from_arc_map
from gtnpy.speech.decoding.moves import UNKNOWN_WORD
from gtnpy.speech.decoding.token_roles import SHARES_A_TOKEN
from gtnpy.speech.decoding.transcript import Hypothesis, PathEnd, Transcript
from gtnpy.speech.decoding.word_trie import ROOT, UNKNOWN
from gtnpy.speech.emissions import Frames
from gtnpy.tape.arc_maps import Gather, converted

_MOST_REPEATS = 64  # How many paths are tried for each sentence, as some spell the same one.


def as_graph(search: Search, emissions: Value, frames: Frames, blank: int, words: Array) -> Graph:
    """`words` has each arc's output. Weights come from the emissions as they were given."""
    log = search.log
    width = len(emissions.weights) // max(len(frames.scores), 1)
    times = log[:, FRAME]
    is_blank = log[:, TOKEN] == blank
    columns = log[:, TOKEN].copy()
    columns[is_blank] = frames.silent[times[is_blank]]
    # Padding, which may be -inf, counts as a certain blank.
    is_padding = np.append(frames.is_empty, False)[times]
    reads = (columns != NOTHING) & (columns < width) & ~is_padding
    cells = np.where(reads, times * np.int32(width) + columns, np.int32(-1))
    gains = Value(EMPTY, converted(search.gains(beam.SCORE), len(log), emissions.dtype), None)
    sources = np.stack((cells, np.arange(len(log), dtype=INT32)))
    arc_map = Gather(sources, len(emissions.weights), len(log))
    lattice = from_arc_map(search.lattice(columns, words), arc_map, emissions, gains)
    return trimmed(snapshot(lattice), reads | is_blank | (columns == NOTHING))


def _distinct_outputs(search: Search, blank: int, words: Array) -> Array:
    """Unknown words share a label, so tell them apart by where they leave the trie and what follows.

    Words that share a token have that label too, so the tokens tell them apart as well.
    """
    log = search.log
    places = np.full(search.counts[beam.NODES], ROOT, INT32)
    places[log[:, TARGET]] = log[:, PLACE]
    last_tokens = np.full(len(places), blank, INT32)
    last_tokens[log[:, TARGET]] = log[:, TOKEN]
    is_new_token = (log[:, TOKEN] != last_tokens[log[:, LINK]]) & (log[:, TOKEN] != blank)
    shares_a_token = (log[:, LAST] & SHARES_A_TOKEN) != 0
    spells = ((log[:, PLACE] == UNKNOWN) | shares_a_token) & is_new_token
    is_unknown = spells | (log[:, LABEL] == UNKNOWN_WORD)
    outputs = number_columns(
        np.stack((words, places[log[:, LINK]] * is_unknown, (log[:, TOKEN] + 1) * spells))
    )
    outputs[~is_unknown & (words == NOTHING)] = EPSILON
    return outputs


def _sentence(transcript: Transcript, log: Array, heard: Array, gains: Array) -> Hypothesis:
    """From the arcs of one complete path."""
    changes = np.diff(log[:, TOKEN], prepend=NOTHING - 1) != 0
    starts = np.flatnonzero(changes | (log[:, LABEL] != NOTHING))
    earlier = np.arange(len(starts)) - 1
    records = np.column_stack((earlier, starts, log[starts, TOKEN], log[starts, LABEL]))
    node_flags = np.zeros((len(starts), 2))
    node_flags[:, beam.HEARD_BEFORE] = np.append(0, heard.cumsum())[starts]
    acoustic_score = float(heard.sum())
    end = PathEnd(len(starts) - 1, NOTHING, len(log) - 1, acoustic_score)
    text, words = transcript.ending_with(records.astype(INT32), node_flags, end)
    score = acoustic_score + float(gains[:, beam.SCORE].sum())
    return Hypothesis(text, words, score, acoustic_score, float(gains[:, beam.MODEL].sum()), True)


def best_sentences(
    search: Search,
    frames: Frames,
    blank: int,
    words: Array,
    transcript: Transcript,
    n: int,
) -> list[Hypothesis]:
    """At least `n` different ones, best first, unless the lattice has fewer."""
    log = search.log
    consumes = log[:, TOKEN] != NOTHING
    times = log[consumes, FRAME]
    heard = np.zeros(len(log))
    heard[consumes] = frames.scores[times, log[consumes, TOKEN]] - frames.shifts[times]
    topology = search.lattice(log[:, TOKEN], _distinct_outputs(search, blank, words))
    lattice = Value(topology, heard + search.gains(beam.SCORE), None)
    tries = n
    while True:
        found: dict[str, Hypothesis] = {}
        paths = best_arcs(lattice, tries, unique=True)
        for arcs in paths:
            each = _sentence(transcript, log[arcs], heard[arcs], search.node_flags[arcs])
            found.setdefault(each.text, each)
        if len(found) >= n or len(paths) < tries or tries >= _MOST_REPEATS * n:
            return list(found.values())
        tries = min(4 * tries, INT32_MAX)
