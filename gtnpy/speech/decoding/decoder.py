"""Beam search over a CTC model's output, with a lexicon, an n-gram model and hotwords."""

import functools
from typing import Annotated, Any, NamedTuple, TypeAlias

from gtnpy.core.arguments import ArgumentError, Count, Flag, as_int, checked, convert_argument
from gtnpy.graph import Graph, snapshot
from gtnpy.ops.beam.lattice import extract_lattice
from gtnpy.ops.beam.memory import Options
from gtnpy.ops.beam.search import Search
from gtnpy.ops.creations import emissions_graph
from gtnpy.ops.reweight import Beam
from gtnpy.speech.decoding import defaults, lattices
from gtnpy.speech.decoding.hotwords import Bonuses, Favoured, Hotwords, as_finite, favour
from gtnpy.speech.decoding.model import Model, Weights
from gtnpy.speech.decoding.start import lm_arrays, start_search
from gtnpy.speech.decoding.stream import Stream, best_hypothesis
from gtnpy.speech.decoding.token_model import as_token_model
from gtnpy.speech.decoding.token_table import token_table
from gtnpy.speech.decoding.transcript import Hypothesis, Transcript, writes_plain_words
from gtnpy.speech.decoding.vocabulary import UNKNOWN_NAME, Vocabulary
from gtnpy.speech.emissions import Emissions, Frames, TokensWithBlank, as_matrix, read_frames
from gtnpy.speech.lm.ngram import AnyLM
from gtnpy.speech.text.pronunciations import AnyLexicon

# A path of the lattice may score above `decode`'s by this much, from rounding alone.
_ROUNDING = 1e-6


Weight: TypeAlias = Annotated[float, as_finite]
MaxActive: TypeAlias = Annotated[int, lambda n: as_int(n, 1)]


class _Settings(NamedTuple):
    """The options that a call can give in place of the decoder's own."""

    beam: float
    lm_weight: float
    word_score: float
    hotwords: Favoured


class Decoder:
    """Finds the words with the best acoustic score + lm_weight * model score + word_score for each.

    The language model is over words, or over the tokens themselves. Without a lexicon, its words are
    spelt with the tokens. With neither, the result is the best path's text. A word outside the
    vocabulary has the log-probability `unknown_score`, less 1 for each letter, unless that is
    `closed`, as it is for a lexicon of phones.

    `hotwords` are phrases that gain `hotword_score`, or a dict from phrase to bonus. `beam` is how far
    behind the best a hypothesis may fall, and `max_active`, by default 8 + beam**3 / 20 up to 5,000,
    about how many may go on. Threads can share a Decoder.
    """

    @checked
    def __init__(
        self,
        tokens: TokensWithBlank,
        *,
        lm: AnyLM | None = None,
        lexicon: AnyLexicon | None = None,
        beam: Beam | None = None,
        lm_weight: Weight | None = None,
        word_score: Weight | None = None,
        hotwords: Hotwords | None = None,
        hotword_score: Weight = 6.0,
        unknown_score: Weight = -15.0,
        closed: Flag = False,
        max_active: MaxActive | None = None,
    ) -> None:
        token_lm = None if lm is None else as_token_model(lm, tokens, lexicon)
        word_lm = lm if token_lm is None else None
        vocabulary = Vocabulary(tokens, word_lm, lexicon, unknown_score)
        if closed and not vocabulary.usage.has_words:
            problem = "needs a lexicon, or a model over words, to give the vocabulary"
            raise ArgumentError(ValueError, problem, "closed")
        can_spell = lexicon is None or tokens.has_boundaries or tokens.are_letters
        self._is_open = can_spell and not closed

        self.tokens = tokens
        self.lm = lm
        self.beam = defaults.beam(self._is_open) if beam is None else beam
        self.lm_weight = defaults.lm_weight(tokens) if lm_weight is None else lm_weight
        self.word_score = defaults.word_score(lm is not None) if word_score is None else word_score
        self.hotword_score = hotword_score
        self.unknown_score = unknown_score
        self.max_active = max_active

        self._vocabulary = vocabulary
        self._model = lm_arrays(lm, token_lm)
        lm_labels = None if token_lm is None else token_lm.labels
        self._tokens = token_table(tokens, vocabulary.usage, lm_labels)
        self._is_plain = writes_plain_words(tokens, self._tokens.rows, vocabulary)
        self._own_hotwords = favour(hotwords or (), hotword_score, vocabulary)
        self._last_hotwords = self._own_hotwords

    @functools.cached_property
    def words(self) -> dict[int, str]:
        """The word for each output label of a lattice. Unknown words share that of <unk>."""
        return dict(enumerate(self._own_hotwords.vocabulary.words))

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

    def _favoured(self, hotwords: Bonuses) -> Favoured:
        """Calls in a row mostly bring the same hotwords, so the last ones are kept ready."""
        favoured = self._last_hotwords
        if favoured.bonuses != hotwords:
            favoured = favour(hotwords, self.hotword_score, self._vocabulary)
            self._last_hotwords = favoured
        return favoured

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
        words = settings.hotwords.vocabulary.arrays(self._is_open)
        model = Model(words, self._tokens, self._model, settings.hotwords.phrases, weights)
        max_active = self.max_active or defaults.max_active(settings.beam)
        return start_search(model, Options(settings.beam, max_active, keeps_lattice))

    def _transcript(self, settings: _Settings) -> Transcript:
        return Transcript(settings.hotwords.vocabulary, self._tokens.rows, self._is_plain)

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
        lm_weight: Weight | None = None,
        word_score: Weight | None = None,
        hotwords: Hotwords | None = None,
    ) -> Hypothesis:
        """The best sentence for frames x tokens of log-probabilities or logits.

        The options take the place of the decoder's own, for this call.
        """
        settings = self._settings(beam, lm_weight, word_score, hotwords)
        return self._decode(read_frames(emissions, self.tokens), settings)

    @checked
    def stream(
        self,
        *,
        beam: Beam | None = None,
        lm_weight: Weight | None = None,
        word_score: Weight | None = None,
        hotwords: Hotwords | None = None,
    ) -> Stream:
        """A decoding that takes its frames a chunk at a time."""
        settings = self._settings(beam, lm_weight, word_score, hotwords)
        return Stream(self.tokens, self._search(settings), self._transcript(settings))

    @checked
    def lattice(
        self,
        emissions: Any,
        *,
        beam: Beam | None = None,
        lm_weight: Weight | None = None,
        word_score: Weight | None = None,
        hotwords: Hotwords | None = None,
    ) -> Graph:
        """The paths that the search kept, from each frame's token to labels of `words`.

        They are complete if any is. If `emissions` is a linear graph, such as
        `gtnpy.torch.emissions_graphs` gives, gradients reach it. Its weights are used as they are,
        without normalising. A word that only this call's hotwords bring has the label of <unk>.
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
        words = settings.hotwords.vocabulary.word_labels(lattice.arcs["label"])
        if settings.hotwords is not self._own_hotwords:
            words[words >= len(self._vocabulary.words)] = self._vocabulary.labels[UNKNOWN_NAME]
        return lattices.token_lattice(lattice, snapshot(graph), frames, self._tokens.blank, words)

    def _best_sentences(self, frames: Frames, settings: _Settings, n: int) -> list[Hypothesis]:
        search = self._search(settings, keeps_lattice=True)
        if not search.advance(frames.scores, frames.shifts, finish=True):
            return []
        lattice = extract_lattice(search)
        words = settings.hotwords.vocabulary.word_labels(lattice.arcs["label"])
        transcript = self._transcript(settings)
        return lattices.best_sentences(lattice, frames, self._tokens.blank, words, transcript, n)

    @checked
    def nbest(
        self,
        emissions: Emissions,
        n: Count,
        *,
        beam: Beam | None = None,
        lm_weight: Weight | None = None,
        word_score: Weight | None = None,
        hotwords: Hotwords | None = None,
    ) -> list[Hypothesis]:
        """Up to `n` different sentences, ranked by their best paths. The first is `decode`'s.

        If the beam holds fewer, one up to three times as wide supplies more.
        """
        frames = read_frames(emissions, self.tokens)
        settings = self._settings(beam, lm_weight, word_score, hotwords)
        best = self._decode(frames, settings)
        if n <= 1:
            return [best][:n]
        for factor in (1, 2, 3):
            found = self._best_sentences(frames, settings._replace(beam=factor * settings.beam), n)
            # A wider beam may find a better sentence, but `decode`'s must stay the first.
            no_better = [each for each in found if each.score <= best.score + _ROUNDING]
            others = [each for each in no_better if each.text != best.text]
            if len(others) >= n - 1 or len(found) >= n:
                break
        return [best, *others][:n]
