"""The transducer criterion, which sums over every way to split a target into word pieces."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_items, wrong_type
from gtnpy.core.constants import EPSILON, Array
from gtnpy.criterion.checks import check_classes, check_transitions, count_classes
from gtnpy.criterion.ctc import alignment_loss
from gtnpy.criterion.mmi import mmi_loss
from gtnpy.criterion.topologies import token_topology, transducer
from gtnpy.graph import Graph
from gtnpy.ops.best import viterbi_path
from gtnpy.ops.creations import chain_graph
from gtnpy.ops.epsilons.remove import remove
from gtnpy.ops.products.compose import compose, intersect
from gtnpy.ops.structure import project_input, project_output
from gtnpy.parallel import operation

Blank = Literal["optional", "forced", "none"]


class WordPieces:
    """Pieces, each a string or a sequence of integers, and the graph that spells with them."""

    def __init__(self, pieces: Sequence[Sequence[Hashable]]) -> None:
        self.pieces = pieces
        self.letters: dict[Hashable, int] = {}
        arcs, prefixes = [], {(): 0}
        for index, piece in enumerate(pieces):
            if not piece:
                raise ArgumentError(ValueError, "is empty").at(index)
            labels: tuple[Any, ...] = tuple(
                self.letters.setdefault(x, len(self.letters)) for x in piece
            )
            for end in range(1, len(labels)):
                if labels[:end] not in prefixes:
                    prefixes[labels[:end]] = len(prefixes)
                    arcs.append(
                        (prefixes[labels[: end - 1]], len(prefixes) - 1, labels[end - 1], EPSILON)
                    )
            arcs.append((prefixes[labels[:-1]], 0, labels[-1], index))
        self.graph = transducer([tuple(np.array(arcs, int).reshape(-1, 4).T)], [0])

    def num_classes(self, blank: str) -> int:
        return len(self.pieces) + (blank != "none")

    def splits(self, target: Sequence[Hashable]) -> Graph:
        """Accepts each sequence of pieces that spells the target."""
        for item, letter in enumerate(target):
            if letter not in self.letters:
                raise ArgumentError(
                    ValueError, f"is {letter!r}, which is in no piece", "target"
                ).at(item)
        letters = chain_graph([self.letters[letter] for letter in target])
        return remove(project_output(compose(letters, self.graph)))


def as_letters(value: Any) -> Any:
    if isinstance(value, str):
        return value
    letters = tuple(as_items(value.tolist() if hasattr(value, "tolist") else value))
    for letter in letters:
        if not isinstance(letter, str | int | np.integer):
            raise wrong_type("a string or a list of integers", letter)
    return letters


_remembered = functools.lru_cache(maxsize=4)(WordPieces)


def as_pieces(value: Any) -> WordPieces:
    return (
        value
        if isinstance(value, WordPieces)
        else _remembered(tuple(map(as_letters, as_items(value))))
    )


Pieces: TypeAlias = Annotated[Any, as_pieces]


def _frames_to_pieces(pieces: Array, blank: str, blank_idx: int) -> Graph:
    if blank == "optional":
        return token_topology(pieces, blank_idx, "standard")
    nodes = np.arange(1, len(pieces) + 1)
    repeat = (nodes, nodes, pieces, EPSILON)
    if blank == "none":
        return transducer([(0, nodes, pieces, pieces), repeat, (nodes, 0, EPSILON, EPSILON)], [0])
    gap = len(pieces) + 1
    into_gap = (np.arange(gap + 1), gap, blank_idx, EPSILON)
    return transducer([(gap, nodes, pieces, pieces), repeat, into_gap], [gap])


def _check(emissions: Graph, pieces: WordPieces, blank: str, transitions: Graph | None) -> None:
    check_classes(count_classes(emissions), pieces.num_classes(blank), "emissions")
    if transitions is not None:
        check_transitions(emissions, transitions)


@operation
def transducer_loss(
    emissions: Graph,
    target: Annotated[Any, as_letters],
    *,
    pieces: Pieces,
    blank: Blank = "optional",
    transitions: Graph | None = None,
) -> Graph:
    """Minus the total score of every split of `target` into pieces, and every alignment of each.

    Class i is `pieces[i]`, and the blank comes after them. Each piece covers one frame or more. An
    "optional" blank is CTC's; a "forced" one comes before, between and after the pieces; with "none"
    there is no blank class. `transitions`, such as an `ngram_graph` over the classes, adds its scores,
    and the loss is then normalised over all sequences of classes.
    """
    _check(emissions, pieces, blank, transitions)
    splits = pieces.splits(target)
    topology = _frames_to_pieces(np.unique(splits.ilabels), blank, len(pieces.pieces))
    alignments = project_input(remove(compose(topology, splits)))
    if transitions is None:
        return alignment_loss(emissions, alignments)
    return mmi_loss(emissions, intersect(alignments, transitions), transitions)


@operation
def transducer_decode(
    emissions: Graph, *, pieces: Pieces, blank: Blank = "optional", transitions: Graph | None = None
) -> list[int]:
    """The pieces on the best path, as indexes."""
    _check(emissions, pieces, blank, transitions)
    count, allowed = len(pieces.pieces), transitions
    if blank == "forced":
        forced = project_input(_frames_to_pieces(np.arange(count), blank, count))
        allowed = forced if transitions is None else intersect(forced, transitions)
    path = viterbi_path(emissions if allowed is None else intersect(emissions, allowed))
    labels = (label for label in path.labels_to_list() if label != EPSILON)
    return [label for label, _ in itertools.groupby(labels) if label != count]
