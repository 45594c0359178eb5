"""The arcs of a word lattice, and how they are read from the lattice of a search's states."""

from typing import NamedTuple

import numpy as np

from gtnpy.core.constants import ACCEPT, EPSILON, INT32, START, Array
from gtnpy.core.index import number_columns, useful_nodes
from gtnpy.core.topology import Topology, check_size
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.ops.beam.lattice import Lattice
from gtnpy.ops.beam.memory import LATTICE_ARC
from gtnpy.ops.distances.distances import Distances
from gtnpy.speech.decoding import word_arc_kernels as kernels
from gtnpy.speech.decoding.lattices import acoustic_scores, sentence_of
from gtnpy.speech.decoding.model import TokenTable
from gtnpy.speech.decoding.transcript import Hypothesis, Transcript
from gtnpy.speech.decoding.word_arc_kernels import STEP, WORD_TOTALS, StateLattice
from gtnpy.speech.decoding.word_trie import AS_RARE, COST, WORD
from gtnpy.speech.emissions import Frames

_ROUNDING = 1e-6  # So that the best path is within any beam.

# Node 0 starts, and the highest accepts. Arcs lead to higher nodes, and are sorted by their sources.
WORD_ARC = np.dtype(
    [
        ("src", np.int32),
        ("dst", np.int32),
        ("word", np.int32),  # Or EPSILON, for the silence that ends a sentence.
        ("ending", np.int32),  # Its last step.
        *[(name, WORD_TOTALS[name]) for name in WORD_TOTALS.names or ()],
    ],
    align=True,
)


class LatticeWord(NamedTuple):
    text: str
    is_in_vocabulary: bool
    is_new_hotword: bool


def topology_of(src: Array, dst: Array, labels: Array) -> Topology:
    node_flags = np.zeros(dst.max(initial=0) + 1, np.uint8)
    node_flags[0] |= START
    node_flags[-1] |= ACCEPT
    return Topology(np.array([src, dst, labels, labels], INT32), node_flags, has_failure_arcs=False)


def renumbered(arcs: Array) -> Array:
    """Without the nodes that have no arcs. The others keep their order."""
    _, numbers = np.unique(np.append(arcs["src"], arcs["dst"]), return_inverse=True)
    arcs["src"], arcs["dst"] = numbers.reshape(2, -1)
    return arcs


def _with_one_end(lattice: Lattice, num_frames: int) -> Array:
    """A search that no hypothesis could end gets arcs that end them all as they are."""
    accepting = np.flatnonzero(lattice.node_flags & ACCEPT)
    ends = np.zeros(len(accepting), LATTICE_ARC)
    ends["src"] = accepting
    ends["dst"] = len(lattice.node_flags)
    ends["frame"] = num_frames
    ends["token"] = NOTHING
    ends["label"] = NOTHING
    return np.append(lattice.arcs, ends)


def _within_beam(arcs: Array, frames: Frames, beam: float, tokens: TokenTable) -> StateLattice:
    acoustic = acoustic_scores(arcs, frames)
    weights = acoustic + arcs["score"]
    topology = topology_of(arcs["src"], arcs["dst"], arcs["token"])
    before = Distances(topology, weights, "tropical", to_accept=False).weights
    after = Distances(topology, weights, "tropical", to_accept=True).weights
    least = after[0] - beam - _ROUNDING * (1 + abs(after[0]))
    through = before[arcs["src"]] + weights + after[arcs["dst"]]
    kept = np.flatnonzero((through >= least) & (through > -np.inf))
    kept = kept[arcs["dst"][kept].argsort(kind="stable")]
    nodes = np.unique(np.append(0, arcs["dst"][kept]))
    kept = kept[np.isin(arcs["src"][kept], nodes)]
    own = arcs.take(kept)
    own["src"] = nodes.searchsorted(own["src"])
    own["dst"] = nodes.searchsorted(own["dst"])
    return StateLattice(own, acoustic[kept], least - after[nodes], tokens.rows, tokens.symbols)


def _steps(lattice: StateLattice) -> Array:
    first_arcs = lattice.arcs["dst"].searchsorted(np.arange(len(lattice.slack) + 1))
    size = 4 * len(lattice.arcs) + 1024
    while True:
        check_size("word_lattice", 0, size, STEP.itemsize)
        steps = np.empty(size, STEP)
        count = kernels.find_words(lattice, first_arcs, steps)
        if count != kernels.OUT_OF_ROOM:
            return steps[:count].copy()
        size *= 4


class WordPaths:
    """The best alignment of each word between each two boundaries."""

    def __init__(
        self,
        lattice: Lattice,
        frames: Frames,
        beam: float,
        tokens: TokenTable,
        transcript: Transcript,
        complete: bool,
    ) -> None:
        self.transcript = transcript
        self.complete = complete
        self._most_arcs = len(frames.scores) + 1
        arcs = lattice.arcs if complete else _with_one_end(lattice, len(frames.scores))
        self._lattice = _within_beam(arcs, frames, beam, tokens)
        self._steps = _steps(self._lattice)

    def _path(self, endings: Array) -> Array:
        return kernels.arcs_of_words(self._steps, np.array(endings, INT32), self._most_arcs)

    def sentence(self, arcs: Array) -> Hypothesis:
        """For the WORD_ARCs of a whole path."""
        path = self._path(arcs["ending"])
        states = self._lattice
        found = sentence_of(self.transcript, states.arcs.take(path), states.acoustic_scores[path])
        score = float(arcs["score"].sum())
        lm_score = float(arcs["lm_score"].sum())
        return found._replace(score=score, lm_score=lm_score, complete=self.complete)

    def _word(self, ending: int, entry: int) -> LatticeWord:
        vocabulary = self.transcript.vocabulary
        if entry >= 0:
            text = vocabulary.words[vocabulary.entries[entry, WORD]]
            return LatticeWord(text, True, bool(vocabulary.entries[entry, COST] == AS_RARE))
        tokens = self._lattice.arcs["token"][self._path(np.array([ending]))[:-1]]
        is_new = np.diff(tokens, prepend=NOTHING) != 0
        return LatticeWord(self.transcript.spelt_out(tokens[is_new]), False, False)

    def _labelled(self, endings: Array) -> tuple[Array, list[LatticeWord]]:
        """A label for each word that ends, or EPSILON, and the words by label."""
        steps = self._steps.take(endings)
        entries = self._lattice.arcs["label"][steps["arc"]]
        spellings = np.where(entries >= 0, np.uint64(0), steps["spelling"])
        kinds = number_columns(np.vstack([entries, spellings.view(INT32).reshape(-1, 2).T]))
        labels = {"": EPSILON}
        words: list[LatticeWord] = []
        label_by_kind = []
        for first in np.unique(kinds, return_index=True)[1].tolist():
            word = self._word(endings[first], entries[first])
            if word.text not in labels:
                labels[word.text] = len(words)
                words.append(word)
            label_by_kind.append(labels[word.text])
        return np.array(label_by_kind, INT32)[kinds], words

    def arcs_and_words(self) -> tuple[Array, list[LatticeWord]]:
        endings = np.flatnonzero(self._steps["ends_word"]).astype(INT32)
        endings = endings[(-self._steps["score"][endings]).argsort(kind="stable")]
        arcs = np.zeros(len(endings), WORD_ARC)
        arcs["ending"] = endings
        arcs["src"] = self._steps["boundary"][endings]
        arcs["dst"] = self._lattice.arcs["dst"][self._steps["arc"][endings]]
        arcs["word"], words = self._labelled(endings)

        topology = topology_of(arcs["src"], arcs["dst"], arcs["word"])
        is_useful = useful_nodes(topology.arcs, topology.node_flags)[arcs["dst"]] > 0
        _, best_of_kind = np.unique(number_columns(topology.arcs), return_index=True)
        kept = best_of_kind[is_useful[best_of_kind]]
        arcs = renumbered(arcs.take(kept[arcs["src"][kept].argsort(kind="stable")]))
        totals = kernels.total_words(self._lattice, self._steps, arcs["ending"].copy())
        for name in WORD_TOTALS.names or ():
            arcs[name] = totals[name]
        return arcs, words
