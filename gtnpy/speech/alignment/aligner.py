"""Forced alignment."""

from collections.abc import Sequence

from gtnpy.core.arguments import ArgumentError, Flag, checked
from gtnpy.speech.alignment.band_search import lenient_path
from gtnpy.speech.alignment.exact_search import exact_path
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.alignment.mismatch import LenientStates
from gtnpy.speech.alignment.result import Alignment, read_alignment
from gtnpy.speech.alignment.runs import runs_of
from gtnpy.speech.alignment.states import TranscriptStates
from gtnpy.speech.alignment.wildcards import with_guesses_marked, with_wildcards_settled
from gtnpy.speech.emissions import Emissions, TokensWithBlank, read_frames
from gtnpy.speech.text.pronunciations import AnyLexicon
from gtnpy.speech.text.spelling import Speller, Stretch
from gtnpy.speech.text.words import Word, Words, is_tag


def _check_spelt(words: Sequence[Word], stretches: Sequence[Stretch], has_lexicon: bool) -> None:
    """A text of wildcards alone is more likely to be for other tokens than to be meant."""
    if len(words) <= 2 or any(stretch.spellings for stretch in stretches):
        return
    if any(letter.isalpha() for word in words if not is_tag(word.text) for letter in word.text):
        if has_lexicon:
            problem = "has no word that is in the lexicon"
        else:
            problem = "has no word that can be spelt with these tokens; phones need a lexicon"
        raise ArgumentError(ValueError, problem, "text")


@checked
def align(
    emissions: Emissions,
    text: Words,
    tokens: TokensWithBlank,
    *,
    lexicon: AnyLexicon | None = None,
    exact: Flag = False,
) -> Alignment:
    """The best alignment of a transcript to a CTC model's frames x tokens log-probabilities or logits.

    Letter case, and punctuation and marks that the tokens lack, are ignored. A word takes the best of
    its spellings: those in `lexicon`, or else every split into tokens. `*`, a tag such as [noise] and
    any word that cannot be spelt are wildcards, which stand for whatever was said.

    Speech that the text lacks is passed over and listed in `unmatched`, and words that nobody says
    are not `spoken`. With `exact`, every word and every frame is forced to match.
    """
    greedy = GreedyPath(read_frames(emissions, tokens), tokens)
    stretches = Speller(tokens, lexicon).stretches(text)
    _check_spelt(text, stretches, lexicon is not None)
    if exact:
        states = TranscriptStates(text, stretches, tokens)
        runs = runs_of(exact_path(states, greedy), states)
        runs = with_guesses_marked(runs, states)
    else:
        states = LenientStates(text, stretches, tokens)
        runs = runs_of(lenient_path(states, greedy), states)
        runs = with_wildcards_settled(runs, states, greedy)
    return read_alignment(runs, states, greedy)
