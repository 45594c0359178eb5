"""Forced alignment."""

from collections.abc import Sequence

from gtnpy.core.arguments import ArgumentError, Flag, checked
from gtnpy.core.progress import progress_bar
from gtnpy.speech.alignment.anchors import Section, sections
from gtnpy.speech.alignment.band_search import lenient_path
from gtnpy.speech.alignment.exact_search import exact_path
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.alignment.mismatch import LenientStates
from gtnpy.speech.alignment.result import Alignment, extended, read_alignment
from gtnpy.speech.alignment.runs import runs_of
from gtnpy.speech.alignment.states import TranscriptStates
from gtnpy.speech.alignment.wildcards import with_guesses_marked, with_wildcards_settled
from gtnpy.speech.emissions import Emissions, Frames, TokensWithBlank, read_frames
from gtnpy.speech.text.numbers import LanguageCode
from gtnpy.speech.text.pronunciations import AnyLexicon
from gtnpy.speech.text.spelling import Speller, Stretch
from gtnpy.speech.text.words import Word, Words, is_tag


def _check_spelt(
    words: Sequence[Word], stretches: Sequence[Stretch], has_lexicon: bool, name: str
) -> None:
    """A text of wildcards alone is more likely to be for other tokens than to be meant."""
    if len(words) <= 2 or any(stretch.spellings for stretch in stretches):
        return
    if any(letter.isalpha() for word in words if not is_tag(word.text) for letter in word.text):
        if has_lexicon:
            problem = "has no word that is in the lexicon"
        else:
            problem = "has no word that can be spelt with these tokens; phones need a lexicon"
        raise ArgumentError(ValueError, problem, name)


def _lenient(greedy: GreedyPath, words: Sequence[Word], stretches: Sequence[Stretch]) -> Alignment:
    states = LenientStates(words, stretches, greedy.tokens)
    runs = runs_of(lenient_path(states, greedy), states)
    return read_alignment(with_wildcards_settled(runs, states, greedy), states, greedy)


def _exact(greedy: GreedyPath, words: Sequence[Word], stretches: Sequence[Stretch]) -> Alignment:
    states = TranscriptStates(words, stretches, greedy.tokens)
    runs = runs_of(exact_path(states, greedy), states)
    return read_alignment(with_guesses_marked(runs, states), states, greedy)


def _of_section(
    greedy: GreedyPath, words: Sequence[Word], stretches: Sequence[Stretch], section: Section
) -> Alignment:
    own = stretches[section.stretches.start : section.stretches.stop]
    first = own[0].words.start
    moved = [
        each._replace(words=range(each.words.start - first, each.words.stop - first))
        for each in own
    ]
    frames = Frames(*(array[section.frames.start : section.frames.stop] for array in greedy.frames))
    return _lenient(GreedyPath(frames, greedy.tokens), words[first : own[-1].words.stop], moved)


def _in_sections(
    greedy: GreedyPath, words: Sequence[Word], stretches: Sequence[Stretch]
) -> Alignment:
    parts = sections(greedy, stretches)
    if len(parts) == 1:
        return _lenient(greedy, words, stretches)
    whole = Alignment(0.0, [], [], [], [])
    with progress_bar("aligning", len(greedy.best_tokens), " frames") as bar:
        for section in parts:
            whole = extended(whole, _of_section(greedy, words, stretches, section))
            bar.update(len(section.frames))
    return whole


def align_words(
    greedy: GreedyPath, words: Sequence[Word], speller: Speller, exact: bool, name: str = "text"
) -> Alignment:
    """`name` is that of the argument which the words came from."""
    stretches = speller.stretches(words)
    _check_spelt(words, stretches, speller.lexicon is not None, name)
    return _exact(greedy, words, stretches) if exact else _in_sections(greedy, words, stretches)


@checked
def align(
    emissions: Emissions,
    text: Words,
    tokens: TokensWithBlank,
    *,
    lexicon: AnyLexicon | None = None,
    language: LanguageCode | None = None,
    exact: Flag = False,
) -> Alignment:
    """Finds when each word of a transcript is spoken.

    Letter case is ignored, as are punctuation and marks that the tokens lack. `*`, a tag such as
    [noise] and any word that cannot be spelt are wildcards, which stand for whatever was said.
    Speech that the text lacks is passed over and listed in `unmatched`, and words that nobody says
    are not `spoken`.

    Args:
        emissions: Frames x tokens of log-probabilities or logits, in an array or a tensor.
        text: The transcript, or a list of its words.
        tokens: The model's tokens, with a blank.
        lexicon: A `Lexicon` or its file, which phones need. A word takes the best of its
            pronunciations there, or else of its splits into tokens.
        language: A code such as "en". With it, a number, a date or an amount is tried as the words
            that may be said for it.
        exact: Whether every word and every frame is forced to match. That takes time in proportion
            to frames times tokens.

    Returns:
        The spans, in frames. Multiply by the model's frame time for seconds.

    Raises:
        ValueError: If no word can be spelt, if the emissions hold probabilities and not their
            logarithms, or with `exact` if the frames are too few.
    """
    greedy = GreedyPath(read_frames(emissions, tokens), tokens)
    return align_words(greedy, text, Speller(tokens, lexicon, language), exact)
