"""Beam search over a CTC model's output, with a lexicon, an n-gram model and hotwords."""

import copy
import functools
import sys
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, TypeAlias

from gtnpy.core.arguments import (
    ArgumentError,
    Count,
    Finite,
    Flag,
    Items,
    as_int,
    checked,
    convert_argument,
    list_of,
)
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.beam.lattice import extract_lattice
from gtnpy.ops.beam.memory import Options
from gtnpy.ops.beam.search import Search
from gtnpy.ops.creations import emissions_graph
from gtnpy.ops.prune import Beam
from gtnpy.speech.decoding import defaults, lattices, pipelines, tuning
from gtnpy.speech.decoding.grammar import Acceptor, AnyGrammar, Names, as_acceptor
from gtnpy.speech.decoding.hotwords import Bonuses, Favoured, Hotwords, favour
from gtnpy.speech.decoding.model import Model, Weights, Words
from gtnpy.speech.decoding.rescoring import Fusion
from gtnpy.speech.decoding.start import lm_arrays, start_search
from gtnpy.speech.decoding.stream import Stream, best_hypothesis
from gtnpy.speech.decoding.token_model import as_token_model
from gtnpy.speech.decoding.token_table import token_table
from gtnpy.speech.decoding.transcript import Hypothesis, Transcript, writes_plain_words
from gtnpy.speech.decoding.tuning import Tuning
from gtnpy.speech.decoding.vocabulary import UNKNOWN_NAME, Vocabulary
from gtnpy.speech.decoding.word_arcs import WordPaths
from gtnpy.speech.decoding.word_lattice import WordLattice
from gtnpy.speech.emissions import Emissions, Frames, TokensWithBlank, as_matrix, read_frames
from gtnpy.speech.lm.ngram import AnyLM, NgramLM
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.pronunciations import AnyLexicon
from gtnpy.speech.text.spoken import spoken_words
from gtnpy.speech.text.tokens import Tokens
from gtnpy.speech.text.words import as_words

# A path of the lattice may score above `decode`'s by this much, from rounding alone.
_ROUNDING = 1e-6
_MOST_WIDENED = 2_000_000  # Frames times hypotheses, for which a lattice takes some hundreds of MB.


MaxActive: TypeAlias = Annotated[int, lambda n: as_int(n, 1)]


class _Words(NamedTuple):
    """The vocabulary with some hotwords, as the search reads it."""

    favoured: Favoured
    arrays: Words


class _Settings(NamedTuple):
    """The options that a call can give in place of the decoder's own."""

    beam: float
    lm_weight: float
    word_score: float
    hotwords: _Words
    most_hypotheses: int = sys.maxsize  # At a frame, whatever `max_active` allows.


def _each(convert: Callable[[Any], Any], items: list[Any], name: str) -> list[Any]:
    try:
        return list_of(convert)(items)
    except ArgumentError as error:
        error.name = name
        raise


def _checked_grammar(
    grammar: Any,
    words: dict[int, str] | None,
    lm: NgramLM | None,
    lexicon: Lexicon | None,
    tokens: Tokens,
) -> Acceptor | None:
    if words is not None and not isinstance(grammar, Graph):
        raise ArgumentError(ValueError, "names the labels of a graph given as grammar=", "words")
    if grammar is None:
        return None
    if lm is not None:
        problem = "takes the place of lm; for both, make it from lm.graph() and give words=lm.words"
        raise ArgumentError(ValueError, problem, "grammar")
    if words is None and lexicon is not None:
        words = dict(enumerate(lexicon))
    return as_acceptor(grammar, words, tokens)


class Decoder:
    """A beam search for the text in a CTC model's emissions.

    A sentence scores its best path's log-probability, plus `lm_weight` times the language model's,
    plus `word_score` for each word, plus the bonuses of its hotwords. With no model, lexicon or
    grammar, the result is the best path's text. The defaults of `beam` and the weights depend on
    the kind of tokens, and `tune` finds better ones. Threads can share a decoder.

    Args:
        tokens: The model's tokens, with a blank.
        lm: An `NgramLM` or its file, over words or over the tokens themselves.
        lexicon: A `Lexicon` or its file. Without one, words are spelt with the tokens.
        beam: How far behind the best, in score, a hypothesis may fall. Wider is slower and more
            exact.
        lm_weight: The factor on the language model's natural-log probabilities.
        word_score: What each word adds to a sentence's score.
        hotwords: Phrases that gain `hotword_score`, or a dict from phrase to bonus.
        hotword_score: The bonus of a hotword that has none of its own.
        unknown_score: The log-probability of a word outside the vocabulary, before it loses 1 for
            each letter.
        closed: Whether to forbid such words. A lexicon of phones with no word delimiter always does.
        max_active: About how many hypotheses go on from a frame. By default it is 8 + beam**3 / 20,
            up to 5,000. With a grammar it is at most 1,000, or 300 for word pieces.
        grammar: In place of `lm`, the only sentences allowed: a list of them, or a graph whose
            input labels are words. The graph may have epsilon and failure arcs, and its weights
            count as the model's scores.
        words: The word for each of that graph's labels. By default they are those of
            `lexicon.graph`.

    Raises:
        ValueError: If the tokens can spell none of the words, or cannot spell one of the hotwords.
    """

    @checked
    def __init__(
        self,
        tokens: TokensWithBlank,
        *,
        lm: AnyLM | None = None,
        lexicon: AnyLexicon | None = None,
        beam: Beam | None = None,
        lm_weight: Finite | None = None,
        word_score: Finite | None = None,
        hotwords: Hotwords | None = None,
        hotword_score: Finite = defaults.HOTWORD_SCORE,
        unknown_score: Finite = -15.0,
        closed: Flag = False,
        max_active: MaxActive | None = None,
        grammar: AnyGrammar | None = None,
        words: Names | None = None,
    ) -> None:
        acceptor = _checked_grammar(grammar, words, lm, lexicon, tokens)
        token_lm = None if lm is None else as_token_model(lm, tokens, lexicon)
        word_lm = lm if token_lm is None else None
        vocabulary = Vocabulary(tokens, word_lm, lexicon, unknown_score, acceptor)
        if closed and not vocabulary.usage.has_words:
            problem = "needs a lexicon, or a model over words, to give the vocabulary"
            raise ArgumentError(ValueError, problem, "closed")
        can_spell = lexicon is None or tokens.has_boundaries or tokens.are_letters
        self._is_open = can_spell and not closed and grammar is None

        self.tokens = tokens
        self.lm = lm
        self.beam = (
            defaults.beam(self._is_open, vocabulary.grammar, tokens) if beam is None else beam
        )
        self.lm_weight = defaults.lm_weight(tokens) if lm_weight is None else lm_weight
        self.word_score = defaults.word_score(lm is not None) if word_score is None else word_score
        self.hotword_score = hotword_score
        self.unknown_score = unknown_score
        self.max_active = max_active
        self.tuning: Tuning | None = None

        self._vocabulary = vocabulary
        self._most_active = defaults.most_active(vocabulary.grammar, tokens)
        self._model = lm_arrays(lm, token_lm)
        lm_labels = None if token_lm is None else token_lm.labels
        self._tokens = token_table(tokens, vocabulary.usage, lm_labels)
        self._is_plain = writes_plain_words(tokens, self._tokens.rows, vocabulary)
        self._own_hotwords = self._with_hotwords(hotwords or ())
        self._last_hotwords = self._own_hotwords

    @functools.cached_property
    def words(self) -> dict[int, str]:
        """The word for each output label of a lattice. Unknown words share that of <unk>."""
        return dict(enumerate(self._own_hotwords.favoured.vocabulary.words))

    def _settings(
        self,
        beam: float | None,
        lm_weight: float | None,
        word_score: float | None,
        hotwords: Bonuses | None,
    ) -> _Settings:
        return _Settings(
            float(self.beam if beam is None else beam),
            float(self.lm_weight if lm_weight is None else lm_weight),
            float(self.word_score if word_score is None else word_score),
            self._own_hotwords if hotwords is None else self._favoured(hotwords),
        )

    def _with_hotwords(self, hotwords: Bonuses) -> _Words:
        favoured = favour(hotwords, self.hotword_score, self._vocabulary)
        return _Words(favoured, favoured.vocabulary.arrays(self._tokens, self._is_open))

    def _favoured(self, hotwords: Bonuses) -> _Words:
        """Calls in a row mostly bring the same hotwords, so the last ones are kept ready."""
        words = self._last_hotwords
        if words.favoured.bonuses != hotwords:
            words = self._with_hotwords(hotwords)
            self._last_hotwords = words
        return words

    def _search(self, settings: _Settings, keeps_lattice: bool = False) -> Search:
        lm_weight = settings.lm_weight
        new_words = self._vocabulary.scores
        weights = Weights(
            lm_weight=lm_weight,
            word_score=settings.word_score,
            unseen=lm_weight * self.unknown_score,
            rare=lm_weight * new_words.rare,
            unknown_word=lm_weight * new_words.unknown,
            unknown_symbol=lm_weight * new_words.letter,
        )
        favoured, words = settings.hotwords
        model = Model(
            words,
            self._tokens,
            self._model,
            self._vocabulary.grammar,
            favoured.phrases,
            weights,
        )
        options = Options(settings.beam, self._max_active(settings), keeps_lattice)
        return start_search(model, options)

    def _max_active(self, settings: _Settings) -> int:
        wanted = self.max_active or defaults.max_active(settings.beam, self._most_active)
        return min(wanted, settings.most_hypotheses)

    def _transcript(self, settings: _Settings) -> Transcript:
        return Transcript(settings.hotwords.favoured.vocabulary, self._tokens.rows, self._is_plain)

    def _decode(self, frames: Frames, settings: _Settings) -> Hypothesis:
        search = self._search(settings)
        complete = search.advance(frames.scores, frames.shifts, finish=True)
        return best_hypothesis(search, self._transcript(settings), complete)

    @checked
    def decode(
        self,
        emissions: Emissions,
        *,
        beam: Beam | None = None,
        lm_weight: Finite | None = None,
        word_score: Finite | None = None,
        hotwords: Hotwords | None = None,
    ) -> Hypothesis:
        """The best sentence for one utterance.

        Args:
            emissions: Frames x tokens of log-probabilities or logits, in an array or a tensor.
            beam: In place of the decoder's own, for this call.
            lm_weight: Likewise.
            word_score: Likewise.
            hotwords: Likewise.

        Raises:
            ValueError: If the emissions do not have a column for each token, or hold NaN or
                probabilities.
        """
        settings = self._settings(beam, lm_weight, word_score, hotwords)
        return self._decode(read_frames(emissions, self.tokens), settings)

    @checked
    def stream(
        self,
        *,
        beam: Beam | None = None,
        lm_weight: Finite | None = None,
        word_score: Finite | None = None,
        hotwords: Hotwords | None = None,
    ) -> Stream:
        """A decoding that takes its frames a chunk at a time. The options are those of `decode`."""
        settings = self._settings(beam, lm_weight, word_score, hotwords)
        return Stream(self.tokens, self._search(settings), self._transcript(settings))

    @checked
    def lattice(
        self,
        emissions: Any,
        *,
        beam: Beam | None = None,
        lm_weight: Finite | None = None,
        word_score: Finite | None = None,
        hotwords: Hotwords | None = None,
    ) -> Graph:
        """The paths that the search kept, as a graph. The options are those of `decode`.

        Args:
            emissions: As for `decode`, or a linear graph such as `gtnpy.torch.emissions_graphs`
                gives, which gradients then reach. Its weights are used as they are, without
                normalising.

        Returns:
            A transducer from each frame's token to the labels of `words`, with epsilon outputs
            between words. Its paths end at the ends of words if any does. A word that only this
            call's hotwords bring has the label of `<unk>`.
        """
        if getattr(emissions, "requires_grad", False):
            problem = "needs a gradient, so pass gtnpy.torch.emissions_graphs(tensor[None])[0]"
            raise ArgumentError(TypeError, problem, "emissions")
        scores = convert_argument("lattice", 1, "emissions", as_matrix, emissions)
        graph = emissions if isinstance(emissions, Graph) else emissions_graph(scores, False)
        frames = read_frames(scores, self.tokens)
        settings = self._settings(beam, lm_weight, word_score, hotwords)
        search = self._search(settings, keeps_lattice=True)
        search.advance(frames.scores, frames.shifts, finish=True)
        lattice = extract_lattice(search)
        words = settings.hotwords.favoured.vocabulary.word_labels(lattice.arcs["label"])
        if settings.hotwords is not self._own_hotwords:
            words[words >= len(self._vocabulary.words)] = self._vocabulary.labels[UNKNOWN_NAME]
        return lattices.token_lattice(lattice, snapshot(graph), frames, self._tokens.blank, words)

    @checked
    def word_lattice(
        self,
        emissions: Emissions,
        *,
        beam: Beam | None = None,
        lm_weight: Finite | None = None,
        word_score: Finite | None = None,
        hotwords: Hotwords | None = None,
    ) -> WordLattice:
        """The words on the paths that score within `beam` of the best, with their times and scores.

        The arguments are those of `decode`, whose result is the lattice's best sentence. A wider
        beam gives more alternatives to rescore.
        """
        frames = read_frames(emissions, self.tokens)
        settings = self._settings(beam, lm_weight, word_score, hotwords)
        search = self._search(settings, keeps_lattice=True)
        complete = search.advance(frames.scores, frames.shifts, finish=True)
        transcript = self._transcript(settings)
        lattice = extract_lattice(search)
        width = min(settings.beam, defaults.WIDEST_LATTICE) if beam is None else beam
        paths = WordPaths(lattice, frames, width, self._tokens, transcript, complete)
        fusion = Fusion(settings.lm_weight, settings.word_score, self.unknown_score)
        return WordLattice(*paths.arcs_and_words(), paths, fusion)

    def _best_sentences(self, frames: Frames, settings: _Settings, n: int) -> list[Hypothesis]:
        search = self._search(settings, keeps_lattice=True)
        if not search.advance(frames.scores, frames.shifts, finish=True):
            return []
        lattice = extract_lattice(search)
        words = settings.hotwords.favoured.vocabulary.word_labels(lattice.arcs["label"])
        transcript = self._transcript(settings)
        return lattices.best_sentences(lattice, frames, self._tokens.blank, words, transcript, n)

    @checked
    def nbest(
        self,
        emissions: Emissions,
        n: Count,
        *,
        beam: Beam | None = None,
        lm_weight: Finite | None = None,
        word_score: Finite | None = None,
        hotwords: Hotwords | None = None,
    ) -> list[Hypothesis]:
        """Up to `n` different sentences, ranked by their best paths. The first is that of `decode`.

        The other arguments are those of `decode`. If the beam holds fewer sentences, one up to
        three times as wide supplies more.
        """
        frames = read_frames(emissions, self.tokens)
        settings = self._settings(beam, lm_weight, word_score, hotwords)
        best = self._decode(frames, settings)
        if n <= 1:
            return [best][:n]
        bounded = settings._replace(most_hypotheses=_MOST_WIDENED // (len(frames.scores) + 1) + 1)
        others: list[Hypothesis] = []
        for trial in (settings, *(bounded._replace(beam=k * settings.beam) for k in (2, 3))):
            found = self._best_sentences(frames, trial, n)
            # A wider beam may find a better sentence, but `decode`'s must stay the first.
            no_better = [each for each in found if each.score <= best.score + _ROUNDING]
            others = max([each for each in no_better if each.text != best.text], others, key=len)
            if len(others) >= n - 1 or len(found) >= n:
                break
        return [best, *others][:n]

    @checked
    def tune(self, emissions: Items, references: Items) -> "Decoder":
        """A copy with the `lm_weight`, `word_score` and `beam` that suit a development set best.

        Args:
            emissions: A list with the emissions of each utterance.
            references: A list with the true text of each.

        Returns:
            A new decoder. Its `tuning` has the `ErrorCounts` from `before` and `after`.
        """
        if len(references) != len(emissions):
            problem = f"has {len(references)} texts for {len(emissions)} utterances"
            raise ArgumentError(ValueError, problem, "references")
        frames = _each(
            lambda each: read_frames(as_matrix(each), self.tokens), emissions, "emissions"
        )
        wanted = _each(lambda text: spoken_words(as_words(text)), references, "references")
        if not any(wanted):
            raise ArgumentError(ValueError, "has no words", "references")

        def decode(trial: tuning.Settings, item: int) -> str:
            settings = self._settings(trial.beam, trial.lm_weight, trial.word_score, None)
            return self._decode(frames[item], settings).text

        tuned = copy.copy(self)
        own = tuning.Settings(self.lm_weight, self.word_score, self.beam)
        best, tuned.tuning = tuning.tune(decode, wanted, own)
        tuned.lm_weight, tuned.word_score, tuned.beam = best
        return tuned

    def decode_beams(self, logits: Any, **options: Any) -> list[pipelines.OutputBeam]:
        """`nbest` in the form that transformers' speech recognition pipeline asks a decoder for.

        The options are those of `decode` and `n_best`, or pyctcdecode's `hotword_weight`.
        """
        return pipelines.output_beams(self.nbest, logits, options)
