"""Making a graph over words ready for the decoder's search. `grammar_walk.py` reads the result."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.core.arguments import ArgumentError, instance_of, list_of, wrong_type
from gtnpy.core.constants import ACCEPT, EPSILON, FAILURE, FLOAT32, FLOAT64, INT32, START, Array
from gtnpy.core.index import useful_nodes
from gtnpy.formats.files import is_source
from gtnpy.formats.symbols import as_symbol_table, load_symbols
from gtnpy.graph import Graph
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.ops.creations import chain_graph
from gtnpy.ops.epsilons.remove_epsilon import remove_epsilon
from gtnpy.ops.optimize.determinize import determinize
from gtnpy.ops.products.compose import compose
from gtnpy.ops.rearrange import connect
from gtnpy.speech.decoding import grammar_walk as walk
from gtnpy.speech.decoding.model import Grammar
from gtnpy.speech.text.letters import caseless, common_case, without_outer_punctuation
from gtnpy.speech.text.pieces import is_special
from gtnpy.speech.text.spoken import spoken_parts
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import split_words

_EPSILON_NAMES = ("<eps>", "<epsilon>")
_NO_ROWS = np.zeros((0, 0), INT32)
NO_GRAMMAR = Grammar(False, _NO_ROWS, _NO_ROWS, _NO_ROWS, _NO_ROWS, max_choices=1)


def _as_grammar(value: Any) -> Graph | list[str]:
    if isinstance(value, Graph):
        return value
    if not isinstance(value, list | tuple | set):
        raise wrong_type("a Graph or a list of sentences", value)
    return list_of(instance_of(str))(list(value))


def _as_names(value: Any) -> dict[int, str]:
    if is_source(value):
        return load_symbols(value)
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        raise wrong_type("a dict from label to word, a list of words or a file", value)
    return as_symbol_table(value)


AnyGrammar: TypeAlias = Annotated[Any, _as_grammar, "Graph | Sequence[str]"]
Names: TypeAlias = Annotated[Any, _as_names, "Mapping[int, str] | Sequence[str] | PathLike"]


class Acceptor(NamedTuple):
    """Label i is `words[i]`, and node 0 is the only start."""

    src: Array
    dst: Array
    labels: Array
    weights: Array
    accept: Array  # The nodes.
    num_nodes: int
    words: list[str]

    def graph(self, labels: Array) -> Graph:
        arcs = (self.src, self.dst, labels, labels, self.weights)
        return Graph.from_arrays(
            *arcs, start=[0], accept=self.accept, calc_grad=False, dtype=FLOAT64
        )

    def worst_weights(self) -> Array:
        """For each word. In a back-off model, that is its unigram."""
        worst = np.zeros(len(self.words))
        is_word = (self.labels >= 0) & (self.weights > -np.inf)
        np.minimum.at(worst, self.labels[is_word], self.weights[is_word])
        return worst


def _words_of(sentence: str, is_one_word: Callable[[str], bool]) -> Iterator[str]:
    """A word such as Wi-Fi is said as two, unless the decoder can write it whole."""
    for word in split_words(sentence):
        bare = without_outer_punctuation(word.text)
        yield from [bare] if is_one_word(bare) else spoken_parts(word.text)


def _of_sentences(
    sentences: list[str], lexicon: Iterable[str], tokens: Tokens
) -> tuple[Graph, dict[int, str]]:
    """A tree of their words."""
    listed = set(map(caseless, lexicon))

    def is_one_word(word: str) -> bool:
        if listed:
            return caseless(word) in listed
        return "-" in tokens.alphabet.letters and "-".join(spoken_parts(word)) == word

    labels: dict[str, int] = {}
    children: dict[tuple[int, int], int] = {}
    recased, _ = common_case(sentences)
    accept = set()
    for sentence in sentences:
        node = 0
        for word in _words_of(sentence, is_one_word):
            label = labels.setdefault(recased(word), len(labels))
            node = children.setdefault((node, label), len(children) + 1)
        accept.add(node)
    src, ilabels = np.array(list(children), INT32).reshape(-1, 2).T
    dst = list(children.values())
    graph = Graph.from_arrays(src, dst, ilabels, start=[0], accept=sorted(accept), calc_grad=False)
    return graph, dict(enumerate(labels))


def _with_one_start(graph: Graph, words: list[str], labels: Array) -> Acceptor:
    starts = np.array(graph.start_nodes, INT32)
    return Acceptor(
        src=np.append(graph.src + 1, np.zeros_like(starts)),
        dst=np.append(graph.dst, starts) + 1,
        labels=np.append(labels, np.full_like(starts, EPSILON)),
        weights=np.append(graph.weights_to_numpy(), np.zeros(len(starts))),
        accept=np.array(graph.accept_nodes, INT32) + 1,
        num_nodes=graph.num_nodes() + 1,
        words=words,
    )


def _merged(acceptor: Acceptor) -> Acceptor:
    """With sentences that begin alike sharing their states, or they would crowd the search.

    Removing the epsilons could square the size, so they take part as labels. Those into nodes that
    nothing else enters share one, which joins such nodes without copying their arcs.
    """
    num_words = len(acceptor.words)
    is_shared = np.bincount(acceptor.dst, minlength=acceptor.num_nodes) > 1
    stand_ins = num_words + np.where(is_shared[acceptor.dst], acceptor.dst, 0)
    labels = np.where(acceptor.labels == EPSILON, stand_ins, acceptor.labels)
    if len(np.unique(acceptor.src.astype(np.int64) << 32 | labels)) == len(labels):
        return acceptor
    try:
        merged = determinize(acceptor.graph(labels), semiring="tropical", delta=1e-6)
    except ValueError:  # Not every graph can be, and the search does not need it.
        return acceptor
    labels = np.where(merged.ilabels >= num_words, EPSILON, merged.ilabels)
    return _with_one_start(merged, acceptor.words, labels)


def as_acceptor(
    grammar: Graph | list[str], names: dict[int, str] | None, tokens: Tokens
) -> Acceptor:
    """A graph's input labels are the words that are spoken. For sentences, `names` is a lexicon's."""
    if not isinstance(grammar, Graph):
        grammar, names = _of_sentences(grammar, (names or {}).values(), tokens)
    elif names is None:
        raise ArgumentError(ValueError, "is a graph, so words= must name its labels", "grammar")
    if not (grammar.weights_to_numpy() < np.finfo(FLOAT32).max).all():
        raise ArgumentError(ValueError, "has a weight that is NaN or too large", "grammar")
    has_failure_arcs = (grammar.ilabels == FAILURE).any()
    if has_failure_arcs:
        compose(chain_graph([]), grammar.detach())  # This refuses those that make no sense.
    else:
        grammar = connect(grammar.detach())

    epsilons = [label for label, name in names.items() if name.lower() in _EPSILON_NAMES]
    labels = np.where(np.isin(grammar.ilabels, epsilons), EPSILON, grammar.ilabels)
    used = np.unique(labels[labels >= 0])
    for label in used.tolist():
        if label not in names:
            raise ArgumentError(ValueError, f"has no word for the grammar's label {label}", "words")
    if not (len(used) and grammar.num_start() and grammar.num_accept()):
        raise ArgumentError(ValueError, "accepts no words", "grammar")
    labels = np.where(labels >= 0, used.searchsorted(labels), labels)
    acceptor = _with_one_start(grammar, [names[label] for label in used.tolist()], labels)
    return acceptor if has_failure_arcs else _merged(acceptor)


def _closures(acceptor: Acceptor) -> tuple[Array, Array, Array]:
    """The pairs of a state and a state that epsilons lead it to, with the best weight between them.

    They are read from a graph that outputs one state, takes the epsilons, and outputs another.
    """
    size = acceptor.num_nodes
    is_epsilon = acceptor.labels == EPSILON
    origins = np.unique(np.append(0, acceptor.dst[acceptor.labels >= 0]))
    has_use = np.zeros(size, bool)
    has_use[acceptor.src[~is_epsilon]] = True
    has_use[acceptor.accept] = True
    members = np.flatnonzero(has_use)
    start, accept = size, size + 1
    pairs = Graph.from_arrays(
        src=np.r_[np.full_like(origins, start), acceptor.src[is_epsilon], members],
        dst=np.r_[origins, acceptor.dst[is_epsilon], np.full_like(members, accept)],
        ilabels=np.r_[origins, acceptor.labels[is_epsilon], size + members],
        weights=np.r_[np.zeros(len(origins)), acceptor.weights[is_epsilon], np.zeros(len(members))],
        start=[start],
        accept=[accept],
        calc_grad=False,
        dtype=FLOAT64,
    )
    try:
        pairs = remove_epsilon(pairs, semiring="tropical")
    except ValueError:
        raise ArgumentError(
            ValueError, "has a cycle of epsilon arcs with a positive weight", "grammar"
        ) from None
    is_first = pairs.ilabels < size
    state_at = np.zeros(pairs.num_nodes(), INT32)
    state_at[pairs.dst[is_first]] = pairs.ilabels[is_first]
    states = state_at[pairs.src[~is_first]]
    order = states.argsort(kind="stable")
    weights = pairs.weights_to_numpy()[~is_first]
    return states[order], (pairs.ilabels[~is_first] - size)[order], weights[order]


def _bits(weights: Array) -> Array:
    with np.errstate(over="ignore"):
        return weights.astype(FLOAT32).view(INT32)


def _arcs_by_entry(acceptor: Acceptor, entry_words: Array) -> tuple[Array, Array]:
    """An arc for each spelling of each arc's word, sorted. Returns their sources, and their rows."""
    entries_by_word = entry_words.argsort(kind="stable")
    bounds = entry_words[entries_by_word].searchsorted(np.arange(len(acceptor.words) + 1))
    word_arcs = np.flatnonzero(acceptor.labels >= 0)
    words = acceptor.labels[word_arcs]
    counts = np.diff(bounds)[words]
    arcs = word_arcs.repeat(counts)
    places = np.arange(len(arcs)) + (bounds[words] - (counts.cumsum() - counts)).repeat(counts)
    entries = entries_by_word[places]
    order = (acceptor.src[arcs].astype(np.int64) << 32 | entries).argsort()
    arcs = arcs[order]
    rows = np.stack([acceptor.dst[arcs], _bits(acceptor.weights[arcs]), entries[order]], axis=1)
    return acceptor.src[arcs], rows.astype(INT32)


def _most_alike(*columns: Array) -> int:
    """The longest run of equal rows."""
    differs = np.any([column[1:] != column[:-1] for column in columns], axis=0)
    return int(np.diff(np.flatnonzero(np.r_[True, differs, True])).max())


def warn_of_unspelt(words: Sequence[str], entry_words: Array) -> None:
    is_spelt = np.bincount(entry_words, minlength=len(words)) > 0
    lost = [words[i] for i in np.flatnonzero(~is_spelt).tolist() if not is_special(words[i])]
    if lost:
        message = f"{len(lost)} of the grammar's words cannot be spelt, such as {lost[0]!r}"
        warnings.warn(f"{message}, so no sentence with one is ever decoded", stacklevel=6)


def _without_dead_ends(acceptor: Acceptor, entry_words: Array) -> Acceptor:
    """Without the arcs that lead only to words with no spelling, where the search would be stuck."""
    is_usable = (acceptor.labels < 0) | np.isin(acceptor.labels, entry_words)
    if is_usable.all() or (acceptor.labels == FAILURE).any():
        return acceptor
    node_flags = np.zeros(acceptor.num_nodes, np.uint8)
    node_flags[acceptor.accept] = ACCEPT
    node_flags[0] |= START
    arcs = np.array([acceptor.src, acceptor.dst, acceptor.labels, acceptor.labels], INT32)
    is_useful = useful_nodes(arcs.compress(is_usable, axis=1), node_flags) > 0
    kept = is_usable & is_useful[acceptor.dst]
    if not (acceptor.labels[kept] >= 0).any():
        raise ArgumentError(ValueError, "has no sentence that these tokens can spell", "grammar")
    return acceptor._replace(
        src=acceptor.src[kept],
        dst=acceptor.dst[kept],
        labels=acceptor.labels[kept],
        weights=acceptor.weights[kept],
    )


def grammar_arrays(acceptor: Acceptor, entry_words: Array, below: Array) -> Grammar:
    """`entry_words` has the acceptor's label for each entry of the vocabulary."""
    acceptor = _without_dead_ends(acceptor, entry_words)
    arc_sources, arcs = _arcs_by_entry(acceptor, entry_words)
    owners, members, member_weights = _closures(acceptor)
    numbers = np.arange(acceptor.num_nodes + 1)
    is_failure = acceptor.labels == FAILURE
    finals = np.full(len(numbers), -np.inf)
    accepts = np.isin(members, acceptor.accept)
    np.maximum.at(finals, owners[accepts], member_weights[accepts])

    states = np.zeros((len(numbers), walk.STATE_COLUMNS), INT32)
    states[:, walk.FIRST_ARC] = arc_sources.searchsorted(numbers)
    states[:, walk.FIRST_MEMBER] = owners.searchsorted(numbers)
    states[:, walk.FAILURE_STATE] = NOTHING
    states[acceptor.src[is_failure], walk.FAILURE_STATE] = acceptor.dst[is_failure]
    states[acceptor.src[is_failure], walk.FAILURE_WEIGHT] = _bits(acceptor.weights[is_failure])
    states[:, walk.FINAL_WEIGHT] = _bits(finals)
    member_rows = np.stack([members, _bits(member_weights)], axis=1).astype(INT32)
    max_choices = max(_most_alike(owners), 1) * _most_alike(arc_sources, arcs[:, walk.ENTRY])
    return Grammar(True, states, arcs, member_rows, below, max_choices)
