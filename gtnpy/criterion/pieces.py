"""The transducer criterion, which sums over every way to split a target into word pieces."""

import functools
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_items, wrong_type
from gtnpy.core.constants import EPSILON, Array
from gtnpy.criterion import topologies
from gtnpy.criterion.checks import check_classes, check_transitions, count_classes
from gtnpy.criterion.ctc import alignment_loss
from gtnpy.criterion.mmi import mmi_loss
from gtnpy.criterion.topologies import START_NODE, Arcs, collapse, transducer
from gtnpy.graph import Graph
from gtnpy.list_forms import batched, for_each, operation
from gtnpy.ops.best import viterbi_path
from gtnpy.ops.creations import chain_graph
from gtnpy.ops.epsilons.remove import remove
from gtnpy.ops.products.compose import compose, intersect
from gtnpy.ops.structure import project_input, project_output

Blank = Literal["optional", "forced", "none"]


def _lexicon(spellings: Sequence[Sequence[int]]) -> Graph:
    """A transducer from letters to the indexes of their spellings, any number of times over.

    It is a prefix tree. A spelling's last letter writes its index and returns to the root.
    """
    arcs = []
    children: dict[tuple[int, int], int] = {}
    for index, spelling in enumerate(spellings):
        node = START_NODE
        for letter in spelling[:-1]:
            if (node, letter) not in children:
                child = len(children) + 1
                children[node, letter] = child
                arcs.append((node, child, letter, EPSILON))
            node = children[node, letter]
        arcs.append((node, START_NODE, spelling[-1], index))
    src, dst, ilabels, olabels = np.array(arcs, int).reshape(-1, 4).T
    return transducer([Arcs(src, dst, ilabels, olabels)], accept=[START_NODE])


class WordPieces:
    """Pieces, each a string or a sequence of integers, and the graph that spells with them.

    A pickle of `TransducerLoss` names this class and its attributes, so they cannot be renamed.
    """

    def __init__(self, pieces: Sequence[Sequence[Hashable]]) -> None:
        self.pieces = pieces
        self.letters: dict[Hashable, int] = {}  # Each one's label, in order of first appearance.
        spellings = []
        for index, piece in enumerate(pieces):
            if not piece:
                raise ArgumentError(ValueError, "is empty").at(index)
            for letter in piece:
                if letter not in self.letters:
                    self.letters[letter] = len(self.letters)
            spellings.append([self.letters[letter] for letter in piece])
        self.graph = _lexicon(spellings)

    @property
    def blank_idx(self) -> int:
        """The blank, if there is one, is the class after the pieces."""
        return len(self.pieces)

    def num_classes(self, blank: Blank) -> int:
        if blank == "none":
            return len(self.pieces)
        return len(self.pieces) + 1

    def splits(self, target: Sequence[Hashable]) -> Graph:
        """Accepts each sequence of pieces that spells the target."""
        for position, letter in enumerate(target):
            if letter not in self.letters:
                problem = f"is {letter!r}, which is in no piece"
                raise ArgumentError(ValueError, problem, "target").at(position)
        letters = chain_graph([self.letters[letter] for letter in target])
        return remove(project_output(compose(letters, self.graph)))


def as_letters(value: Any) -> Sequence[Hashable]:
    """A piece or a target, as a string or a tuple."""
    if isinstance(value, str):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    letters = tuple(as_items(value))
    for letter in letters:
        if not isinstance(letter, str | int | np.integer):
            raise wrong_type("a string or a list of integers", letter)
    return letters


# A training loop passes the same list at every step, and its graph is slow to build.
_cached_word_pieces = functools.lru_cache(maxsize=4)(WordPieces)


def as_pieces(value: Any) -> WordPieces:
    if isinstance(value, WordPieces):
        return value
    pieces = tuple(as_letters(piece) for piece in as_items(value))
    return _cached_word_pieces(pieces)


Letters: TypeAlias = Annotated[Any, as_letters, "str | Sequence[int]"]
Pieces: TypeAlias = Annotated[Any, as_pieces, "Sequence[str | Sequence[int]]"]


def _topology(tokens: Array, blank: Blank, blank_idx: int) -> Graph:
    """The transducer from frames to these pieces that the option `blank` names."""
    if blank == "optional":
        return topologies.standard_topology(tokens, blank_idx)
    if blank == "forced":
        return topologies.forced_blank_topology(tokens, blank_idx)
    return topologies.compact_topology(tokens, blank=None)


def _check_emissions(
    emissions: Graph, pieces: WordPieces, blank: Blank, transitions: Graph | None
) -> None:
    check_classes(count_classes(emissions), pieces.num_classes(blank), "emissions")
    if transitions is not None:
        check_transitions(emissions, transitions)


def _alignments(
    emissions: Graph,
    target: Sequence[Hashable],
    pieces: WordPieces,
    blank: Blank,
    transitions: Graph | None,
) -> Graph:
    """Checks one item's arguments, and gives its alignments with the transitions' scores."""
    _check_emissions(emissions, pieces, blank, transitions)
    splits = pieces.splits(target)
    # The standard topology grows with the square of its tokens, so it gets only those in use.
    topology = _topology(np.unique(splits.ilabels), blank, pieces.blank_idx)
    alignments = project_input(remove(compose(topology, splits)))
    if transitions is None:
        return alignments
    return intersect(alignments, transitions)


def _transducer_losses(emissions: list[Graph], targets: list[Any], **options: Any) -> list[Graph]:
    alignments = for_each(_alignments, emissions, targets, **options)
    transitions = options["transitions"]
    if transitions is None:
        return alignment_loss(emissions, alignments)
    denominators = [transitions] if isinstance(transitions, Graph) else transitions
    return mmi_loss(emissions, alignments, denominators)


@operation
@batched(_transducer_losses)
def transducer_loss(
    emissions: Graph,
    target: Letters,
    *,
    pieces: Pieces,
    blank: Blank = "optional",
    transitions: Graph | None = None,
) -> Graph:
    """Minus the total score of every split of a target into pieces, and every alignment of each.

    Each piece covers one frame or more. This is not RNN-T, for which see `rnnt_loss`.

    Args:
        emissions: A graph of frames x classes, as `emissions_graph` makes.
        target: The transcript's letters, as a string or as integers.
        pieces: Class i is `pieces[i]`, which is a string or a list of integers. The blank comes
            after them.
        blank: An "optional" blank is CTC's. A "forced" one comes before, between and after the
            pieces. With "none" there is no blank class.
        transitions: A graph over the classes, such as an `ngram_graph`. Its scores are added, and
            the loss is then normalised over all sequences of classes.

    Returns:
        A scalar graph. A target that cannot be aligned gives inf and a zero gradient.
    """
    alignments = _alignments(emissions, target, pieces, blank, transitions)
    if transitions is None:
        return alignment_loss(emissions, alignments)
    return mmi_loss(emissions, alignments, transitions)


def _decoding_graph(pieces: WordPieces, blank: Blank, transitions: Graph | None) -> Graph | None:
    """The sequences of classes that may be decoded, with their scores. None if all are alike."""
    if blank != "forced":
        return transitions
    tokens = np.arange(len(pieces.pieces))
    allowed = project_input(topologies.forced_blank_topology(tokens, pieces.blank_idx))
    if transitions is None:
        return allowed
    return intersect(allowed, transitions)


@operation
def transducer_decode(
    emissions: Graph, *, pieces: Pieces, blank: Blank = "optional", transitions: Graph | None = None
) -> list[int]:
    """The word pieces on the best path, as a list of their indexes.

    The arguments are those of `transducer_loss`.
    """
    _check_emissions(emissions, pieces, blank, transitions)
    decoding_graph = _decoding_graph(pieces, blank, transitions)
    paths = emissions if decoding_graph is None else intersect(emissions, decoding_graph)
    return collapse(viterbi_path(paths).labels_to_list(), pieces.blank_idx)
