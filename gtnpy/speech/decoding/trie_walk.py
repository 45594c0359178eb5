"""Following one token's symbols through the trie of words.

In a script without spaces, a word can end inside a token. Each place where one could is a *cut
point*, and a *split* is an integer whose bit i says whether a word does end at cut point i.
"""

from gtnpy.core.index import at
from gtnpy.jit.decorators import i64, inline, u32
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding import token_roles as roles
from gtnpy.speech.decoding.grammar_walk import allows_word_below
from gtnpy.speech.decoding.model import Model
from gtnpy.speech.decoding.phrase_trie import WORD_END
from gtnpy.speech.decoding.scoring import (
    Draft,
    after_hotword_symbol,
    after_leaving_trie,
    after_word,
    moved_to,
    with_label,
)
from gtnpy.speech.decoding.trie import NO_CHILD, child_of
from gtnpy.speech.decoding.word_trie import CAPITAL_ROOT, FIRST_ENTRY, NUM_ROOTS, ROOT, UNKNOWN

UNSPLIT = 0  # The first split to try.
_MAX_CUT_POINTS = 62  # A split must fit in a positive int64.


@inline
def _after_symbol(model: Model, draft: Draft, symbol: int, may_leave: bool) -> Draft:
    """Goes down the trie, or on with an unknown word. The node is NOTHING if neither is possible."""
    child = child_of(model.words.nodes, model.words.table, draft.node, symbol)
    if child != NO_CHILD:
        return moved_to(draft, child, 0.0)
    if not may_leave:
        return moved_to(draft, NOTHING, 0.0)
    if draft.node != UNKNOWN:
        draft = after_leaving_trie(model, draft)
    return moved_to(draft, UNKNOWN, model.weights.unknown_symbol)


@inline
def after_token(model: Model, draft: Draft, token: int, split: int) -> tuple[Draft, int]:
    """The draft after a token's symbols, and how many cut points were met.

    Its node is NOTHING if the symbols lead out of the trie, and may not, or out of the grammar.
    """
    rows = model.tokens.rows
    row = u32(token)
    is_punctuation = rows[row, roles.KIND] == roles.PUNCTUATION
    # Punctuation goes on only with a known word, such as e-mail. To the hotwords, it ends a word.
    may_leave = model.words.is_open and not is_punctuation
    ends_hotword = is_punctuation and not model.tokens.are_symbols
    may_cut = rows[row, roles.MAX_SPLITS] > 1
    if draft.node == ROOT and rows[row, roles.IS_CAPITAL]:
        draft = moved_to(draft, CAPITAL_ROOT, 0.0)

    first = rows[row, roles.FIRST_SYMBOL]
    num_cut_points = 0
    for position in range(first, rows[row + 1, roles.FIRST_SYMBOL]):
        if may_cut and position > first and num_cut_points < _MAX_CUT_POINTS:
            entry = i64(model.words.nodes[u32(draft.node), FIRST_ENTRY])
            if entry != NOTHING:
                if (split >> num_cut_points) & 1:
                    draft = with_label(after_word(model, draft, entry, 0), draft.label)
                num_cut_points += 1
                if draft.node == NOTHING:
                    break
        symbol = at(model.tokens.symbols, position)
        draft = _after_symbol(model, draft, symbol, may_leave)
        if draft.node == NOTHING:
            break
        draft = after_hotword_symbol(model, draft, WORD_END if ends_hotword else symbol)
    if model.grammar.exists and draft.node >= NUM_ROOTS:
        is_allowed = allows_word_below(model.grammar, draft.lm_state, draft.node)
        draft = moved_to(draft, draft.node if is_allowed else NOTHING, 0.0)
    return draft, num_cut_points


@inline
def next_split(split: int, num_cut_points: int) -> int:
    """Cuts at the last point that was passed over, so that longer words come first, or NOTHING."""
    for point in range(num_cut_points - 1, -1, -1):
        bit = 1 << point
        if not split & bit:
            return (split & (bit - 1)) | bit
    return NOTHING
