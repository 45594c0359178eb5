"""Beam search over a CTC model's output, with a lexicon and an n-gram model."""

import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np

from gtnpy.arguments import (
    INT32,
    INT32_MAX,
    Count,
    Flag,
    Unfit,
    as_float,
    as_int,
    as_items,
    checked,
    convert_argument,
    instance_of,
    list_of,
)
from gtnpy.draft import Value
from gtnpy.formats.files import is_path
from gtnpy.graph import Graph
from gtnpy.kernels import beam, ngrams
from gtnpy.kernels.beam import ACOUSTIC, FRAMES, LABEL, LINK, NOTHING, PLACE, SCORE, TOKEN
from gtnpy.kernels.index import EPSILON, number_columns
from gtnpy.kernels.jit import Array
from gtnpy.ops.creations import emissions_graph
from gtnpy.ops.nbest import best_arcs
from gtnpy.ops.rearrange import trimmed
from gtnpy.ops.results import mapped
from gtnpy.ops.reweight import Beam
from gtnpy.ops.search import Search
from gtnpy.speech.decoding import moves as beam_words
from gtnpy.speech.decoding.vocabulary import Vocabulary
from gtnpy.speech.emissions import (
    Emissions,
    Span,
    TokensWithBlank,
    as_matrix,
    normalisers,
    word_span,
)
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.text.spelling import AnyLexicon
from gtnpy.tape.linear import Gather, converted
from gtnpy.topology import EMPTY

_NO_MODEL = np.zeros((0, 4), INT32), np.zeros((0, 2), np.float32)
_UNKNOWN_LETTER = -1.0  # The log-probability of each letter of an unknown word.
_MOST_ACTIVE = 5000
_MOST_REPEATS = 64  # How many paths nbest tries for each sentence, as some spell the same one.


def _as_finite(value: Any) -> float:
    if not math.isfinite(number := as_float(value)):
        raise Unfit(ValueError, f"must be finite, not {number}")
    return number


def _as_model(value: Any) -> NgramLM:
    if isinstance(value, NgramLM):
        return value
    if not is_path(value):
        raise Unfit(TypeError, f"must be an NgramLM or a file name, not {type(value).__name__}")
    return NgramLM.load(value)


def _as_hotwords(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        raise Unfit(TypeError, "must be a list of words; hotword_score is the bonus of them all")
    return " ".join(
        list_of(instance_of(str))([value] if isinstance(value, str) else as_items(value))
    ).split()


Weight: TypeAlias = Annotated[float, _as_finite]
Model: TypeAlias = Annotated[Any, _as_model]
Hotwords: TypeAlias = Annotated[Any, _as_hotwords]


class Hypothesis(NamedTuple):
    """A decoded sentence.

    `score` is what the search maximised, of which `acoustic_score` and the weighted `lm_score` (for
    the words that the model knows) are parts. It is not `complete` if it ends inside a word.
    """

    text: str
    words: list[Span]
    score: float
    acoustic_score: float
    lm_score: float
    complete: bool


class _Settings(NamedTuple):
    beam: float
    lm_weight: float
    word_score: float


class Decoder:
    """Finds the words with the best acoustic score + lm_weight * model score + word_score for each.

    Without a lexicon, words are spelt from the model's vocabulary. With neither, it gives the best
    path's tokens. A word that it does not know has the log-probability `unknown_score`, less 1 for
    each letter, unless the vocabulary is `closed`, as it is for a lexicon of phones. Each hotword gains
    `hotword_score`. `beam` is how far behind the best a hypothesis may fall, and `max_active`, by
    default 8 + beam**3 / 20 up to 5,000, about how many may go on. Threads can share a Decoder.
    """

    @checked
    def __init__(
        self,
        tokens: TokensWithBlank,
        *,
        lm: Model | None = None,
        lexicon: AnyLexicon | None = None,
        beam: Beam = 6.0,
        lm_weight: Weight = 0.43,
        word_score: Weight | None = None,
        hotwords: Hotwords | None = None,
        hotword_score: Weight = 6.0,
        unknown_score: Weight = -20.0,
        closed: Flag = False,
        max_active: Annotated[int, lambda n: as_int(n, 1)] | None = None,
    ) -> None:
        if closed and lm is None and lexicon is None:
            raise Unfit(ValueError, "needs a lexicon or a model to give the vocabulary", "closed")
        self.tokens, self.lm, self.max_active = tokens, lm, max_active
        self.beam, self.lm_weight, self.word_score = (
            beam,
            lm_weight,
            (2.0 if lm else 0.0) if word_score is None else word_score,
        )
        self.hotword_score, self.unknown_score = hotword_score * bool(hotwords), unknown_score
        self._vocabulary = words = Vocabulary(tokens, lm, lexicon, hotwords or [])
        self._knows_words = lm is not None or lexicon is not None
        is_open = not closed and (lexicon is None or words.has_boundaries)
        after_unknown = lm.links[1 + lm.unknown_label, ngrams.NEXT_STATE] if lm else 0
        facts = tokens.blank, words.unknown_label, after_unknown, lm.end_label if lm else 0, is_open
        self._numbers = np.array([*facts, words.most_homophones], np.int64)
        self._start = np.array(
            [
                [
                    lm.start_state if lm else 0,
                    beam_words.ROOT,
                    tokens.blank,
                    tokens.blank,
                    NOTHING,
                    NOTHING,
                ]
            ],
            INT32,
        )

    @functools.cached_property
    def words(self) -> dict[int, str]:
        """The word for each output label of a lattice. Unknown words share that of <unk>."""
        return dict(enumerate(self._vocabulary.words))

    def _settings(self, *given: float | None) -> _Settings:
        own = self.beam, self.lm_weight, self.word_score
        return _Settings(
            *[
                float(mine if value is None else value)
                for value, mine in zip(given, own, strict=True)
            ]
        )

    def _search(self, settings: _Settings, as_lattice: bool = False) -> Search:
        words, (width, lm_weight, word_score) = self._vocabulary, settings
        unknown = lm_weight * self._knows_words
        weights = np.array(
            [
                lm_weight,
                word_score,
                unknown * self.unknown_score,
                unknown * _UNKNOWN_LETTER,
                self.hotword_score,
            ]
        )
        trie: Any = words.nodes, words.table, words.spellings, words.tokens, words.symbols
        model: Any = (self.lm.links, self.lm.scores) if self.lm else _NO_MODEL
        rest: Any = words.usable, self._numbers, weights
        kernel = functools.partial(beam_words.search_words, *trie, *model, *rest)
        return Search(
            kernel,
            self._start,
            width,
            self.max_active or min(int(min(width, 1e3) ** 3 / 20) + 8, _MOST_ACTIVE),
            as_lattice,
        )

    def _hypothesis(
        self, records: Array, marks: Array, last: int, frames: int, scores: Any, complete: bool
    ) -> Hypothesis:
        words, lm = self._vocabulary, self.lm
        spans, labels, runs, pieces = [], [], [], []
        for label, token, start, end, heard in beam_words.trace_words(
            records, marks, last, frames, scores[ACOUSTIC], words.tokens
        ).tolist():
            runs.append((int(start), int(end), heard))
            pieces.append(token)
            if label != NOTHING:
                known = label >= 0 and label != words.unknown_label
                text = (
                    words.words[int(label)]
                    if known
                    else "".join(words.texts[int(piece)] for piece in pieces)
                )
                spans.append(word_span(text, runs))
                labels.append(int(label) if known else words.unknown_label)
                runs, pieces = [], []
        lm_score = lm.score_known(words.model_labels[labels], complete) if lm else 0.0
        return Hypothesis(
            " ".join([span.text for span in spans]),
            spans,
            scores[SCORE],
            scores[ACOUSTIC],
            lm_score,
            complete,
        )

    def _best(self, search: Search, complete: bool) -> Hypothesis:
        frames, last = search.counts.item(FRAMES) - complete, search.hyps.item(0, LINK)
        return self._hypothesis(
            search.entries, search.marks, last, frames, search.totals[0].tolist(), complete
        )

    def _decode(self, scores: Array, shifts: Array, settings: _Settings) -> Hypothesis:
        search = self._search(settings)
        return self._best(search, search.advance(scores, shifts, finish=True))

    @checked
    def decode(
        self,
        emissions: Emissions,
        *,
        beam: Beam | None = None,
        lm_weight: Weight | None = None,
        word_score: Weight | None = None,
    ) -> Hypothesis:
        """The best sentence for frames x tokens of log-probabilities or logits."""
        return self._decode(
            emissions,
            normalisers(emissions, self.tokens),
            self._settings(beam, lm_weight, word_score),
        )

    @checked
    def stream(
        self,
        *,
        beam: Beam | None = None,
        lm_weight: Weight | None = None,
        word_score: Weight | None = None,
    ) -> "Stream":
        """A decoding that takes its frames a chunk at a time."""
        return Stream(self, self._search(self._settings(beam, lm_weight, word_score)))

    @checked
    def lattice(
        self,
        emissions: Any,
        *,
        beam: Beam | None = None,
        lm_weight: Weight | None = None,
        word_score: Weight | None = None,
    ) -> Graph:
        """The complete paths that the search kept, from each frame's token to labels of `words`.

        If `emissions` is a linear graph, such as `gtnpy.torch.emissions_graphs` gives, gradients
        reach it. Its weights are used as they are, without normalising.
        """
        if getattr(emissions, "requires_grad", False):
            problem = "needs a gradient, so pass gtnpy.torch.emissions_graphs(tensor[None])[0]"
            raise Unfit(TypeError, problem, "emissions")
        scores = convert_argument("lattice", 1, "emissions", as_matrix, emissions)
        frames = (
            emissions if isinstance(emissions, Graph) else emissions_graph(scores, False)
        )._snapshot()
        search = self._search(self._settings(beam, lm_weight, word_score), as_lattice=True)
        complete = search.advance(scores, normalisers(scores, self.tokens), finish=True)
        log = search.log
        gains = Value(EMPTY, converted(search.marks, len(log), frames.dtype), None)
        arc_map = Gather(
            np.stack((search.cells(len(self.tokens)), np.arange(len(log), dtype=INT32))),
            scores.size,
            len(log),
        )
        lattice = mapped(search.lattice(log[:, TOKEN], log[:, LABEL]), arc_map, frames, gains)
        return trimmed(lattice._snapshot(), np.full(len(log), complete))

    def _alternatives(
        self, scores: Array, shifts: Array, settings: _Settings, n: int
    ) -> list[Hypothesis]:
        search = self._search(settings, as_lattice=True)
        if not search.advance(scores, shifts, finish=True):
            return []
        log, cells = search.log, search.cells(len(self.tokens))
        heard = np.where(cells < 0, 0, np.append(scores - shifts[:, None], 0)[cells])
        # Unknown words share a label, so tell them apart by where they leave the trie and what follows.
        states = np.repeat(self._start, search.counts[beam.NODES], axis=0)
        states[log[:, beam.TARGET]] = log[:, : LINK + 1]
        before, spelling = states[log[:, LINK]], log[:, PLACE] == beam_words.UNKNOWN
        spelling &= (log[:, TOKEN] != before[:, TOKEN]) & (log[:, TOKEN] != self.tokens.blank)
        unknown = spelling | (log[:, LABEL] == self._vocabulary.unknown_label)
        outputs = number_columns(
            np.stack((log[:, LABEL], before[:, PLACE] * unknown, (log[:, TOKEN] + 1) * spelling))
        )
        outputs[~unknown & (log[:, LABEL] == NOTHING)] = EPSILON
        value = Value(
            search.lattice(log[:, TOKEN], outputs), heard + search.marks[: len(log)], None
        )

        tries = n
        while True:
            found: dict[str, Hypothesis] = {}
            for arcs in (paths := best_arcs(value, tries, unique=True)):
                each = self._from_path(log[arcs], heard[arcs], float(value.weights[arcs].sum()))
                found.setdefault(each.text, each)
            if len(found) >= n or len(paths) < tries or tries >= _MOST_REPEATS * n:
                return list(found.values())
            tries = min(4 * tries, INT32_MAX)

    def _from_path(self, log: Array, heard: Array, score: float) -> Hypothesis:
        changes = np.flatnonzero(
            (np.diff(log[:, TOKEN], prepend=-2) != 0) | (log[:, LABEL] != NOTHING)
        )
        records = np.column_stack(
            (np.arange(len(changes)) - 1, changes, log[changes, TOKEN], log[changes, LABEL])
        )
        marks, totals = np.append(0, heard.cumsum())[changes], (score, score, float(heard.sum()))
        return self._hypothesis(
            records.astype(INT32), marks, len(changes) - 1, len(log) - 1, totals, True
        )

    @checked
    def nbest(
        self,
        emissions: Emissions,
        n: Count,
        *,
        beam: Beam | None = None,
        lm_weight: Weight | None = None,
        word_score: Weight | None = None,
    ) -> list[Hypothesis]:
        """Up to `n` different sentences, ranked by their best paths. The first is `decode`'s.

        If the beam holds fewer, one up to three times as wide supplies more.
        """
        shifts, settings = (
            normalisers(emissions, self.tokens),
            self._settings(beam, lm_weight, word_score),
        )
        best, others = self._decode(emissions, shifts, settings), []
        for factor in (1, 2, 3) if n > 1 else ():
            found = self._alternatives(
                emissions, shifts, settings._replace(beam=factor * settings.beam), n
            )
            others = [
                each for each in found if each.text != best.text and each.score <= best.score + 1e-6
            ]
            if len(others) >= n - 1 or len(found) >= n:
                break
        return [best, *others][:n]


class Stream:
    """One utterance's search, whose memory grows only with its text. It is for one thread."""

    def __init__(self, decoder: Decoder, search: Search) -> None:
        self._decoder, self._search = decoder, search
        self._result: Hypothesis | None = None
        self._nothing = np.zeros((0, len(decoder.tokens)), np.float32), np.zeros(0)
        search.advance(*self._nothing, finish=False)

    @checked
    def feed(self, emissions: Emissions) -> None:
        """Takes the next frames."""
        if self._result is not None:
            raise RuntimeError(
                "feed(): this stream has finished; start another with Decoder.stream"
            )
        self._search.advance(emissions, normalisers(emissions, self._decoder.tokens), finish=False)

    def partial(self) -> Hypothesis:
        """The best guess so far, which later frames may change."""
        return self._result or self._decoder._best(self._search, complete=False)

    def finish(self) -> Hypothesis:
        """What `decode` gives for all the frames."""
        if self._result is None:
            self._result = self._decoder._best(
                self._search, self._search.advance(*self._nothing, finish=True)
            )
        return self._result
