"""The decoder as a model for the beam search: CTC's topology, words, a language model and hotwords.

The four are composed on the fly, so a state has a part for each. A word is scored, and its entry
becomes a move's label, on the token after its last. Words that share a token are each scored, but a
move has room for one label, so together they get that of an unknown word.

Each `_put` function adds moves to the `count` that there are, and returns the new count.
"""

from typing import Any, NamedTuple

from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.ops.beam.frame_loop import search_frames
from gtnpy.ops.beam.interface import (
    FINAL,
    NOTHING,
    Frame,
    Gain,
    Moves,
    Record,
    State,
    Traits,
    put_move,
)
from gtnpy.speech.decoding import token_roles as roles
from gtnpy.speech.decoding.look_ahead import best_beginning, credit, doubt, look_ahead
from gtnpy.speech.decoding.model import (
    UNKNOWN_WORD,
    Grammar,
    LanguageModel,
    Model,
    Phrases,
    TokenTable,
    Weights,
    Words,
)
from gtnpy.speech.decoding.scoring import (
    Draft,
    after_lm_token,
    after_sentence,
    after_word,
    with_label,
)
from gtnpy.speech.decoding.trie_walk import UNSPLIT, after_token, next_split
from gtnpy.speech.decoding.word_trie import FIRST_ENTRY, NEXT_ENTRY, ROOT, UNKNOWN

_MIN_BLANK_SCORE = -1e4  # Some hypothesis must survive a frame that rules all of them out.
_CLOSED_TOKEN_BEAM = 18.0  # The way round an unknown word is through unlikely tokens.
_STALLING_LOSS = 2.0  # What it must cost to pass over a token, for a word to count as stalled.


class _Origin(NamedTuple):
    """The state that moves start from."""

    draft: Draft
    previous: int  # The token of the frame before.
    after: int  # The AFTER of the last token that wrote something.
    word_flags: int  # STALLED and SHARES_A_TOKEN.


@inline
def _put(model: Model, draft: Draft, token: int, flags: int, moves: Moves, count: int) -> int:
    """`flags` are the token's AFTER, and perhaps STALLED and SHARES_A_TOKEN."""
    in_doubt = doubt(model, draft.node) if flags & roles.STALLED else 0.0
    if not in_doubt:
        flags &= ~roles.STALLED  # It makes no difference here, so let the two states merge.
    last_token = token << roles.TOKEN_SHIFT | flags
    state = State(draft.lm_state, draft.node, last_token, draft.hotword_state)
    gain = Gain(
        score=draft.gain,
        lm_score=draft.lm_score,
        bonus=draft.bonus,
        look_ahead=look_ahead(model, draft.node),
        credit=credit(model, draft.hotword_state),
        doubt=in_doubt,
    )
    return put_move(moves, count, state, token, draft.label, gain)


@inline
def _put_token(model: Model, draft: Draft, token: int, flags: int, moves: Moves, count: int) -> int:
    """A move for each way to read a token's symbols."""
    rows = model.tokens.rows
    flags |= i64(rows[u32(token), roles.AFTER])
    split = UNSPLIT
    for _ in range(rows[u32(token), roles.MAX_SPLITS]):
        onward, num_cut_points = after_token(model, draft, token, split)
        if onward.node != NOTHING:
            sharing = 0 if split == UNSPLIT else roles.SHARES_A_TOKEN
            count = _put(model, onward, token, flags | sharing, moves, count)
        split = next_split(split, num_cut_points)
        if split == NOTHING:
            break
    return count


@inline
def _put_final(model: Model, draft: Draft, moves: Moves, count: int) -> int:
    """All complete paths meet in one state."""
    draft = after_sentence(model, draft)
    if draft.node == NOTHING:
        return count
    gain = Gain(draft.gain, draft.lm_score, draft.bonus, look_ahead=0.0, credit=0.0, doubt=0.0)
    return put_move(moves, count, State(0, 0, 0, 0), NOTHING, draft.label, gain)


@inline
def _put_blank_and_repeat(
    model: Model, origin: _Origin, frame: Frame, cutoff: float, moves: Moves
) -> int:
    """CTC's two moves that write nothing. They come first."""
    here = origin.draft
    previous = origin.previous
    flags = origin.after | origin.word_flags
    blank = model.tokens.blank
    scores = frame.scores
    scores[blank] = max(scores[blank], _MIN_BLANK_SCORE)
    likeliest = frame.likely_tokens[0]
    by_waiting = max(scores[blank], scores[previous])
    if likeliest != NOTHING and scores[likeliest] - by_waiting > _STALLING_LOSS:
        flags |= roles.STALLED

    needed = cutoff - look_ahead(model, here.node) - credit(model, here.hotword_state)
    count = 0
    if scores[blank] >= needed:
        count = _put(model, here, blank, flags, moves, count)
    if previous != blank and scores[previous] >= needed:
        count = _put(model, here, previous, flags, moves, count)
    return count


@inline
def _junction(model: Model, origin: _Origin, token: int) -> tuple[bool, bool]:
    """Whether a token can go on with the word in progress, and whether it can begin another."""
    node = origin.draft.node
    after = origin.after
    if node == ROOT:
        return False, True
    before = model.tokens.rows[u32(token), roles.BEFORE]
    if after >= roles.ENDS or before == roles.BEGINS:
        return False, True
    if before == roles.UNSPACED:
        return node != UNKNOWN, True
    return True, before == roles.MAY_BEGIN or (after == roles.MAY_END and before == roles.JOINS)


@inline
def _best_bonus(model: Model) -> float:
    return model.phrases.max_bonus + model.weights.lm_weight * model.phrases.max_refund


@inline
def _with_token_scored(model: Model, origin: _Origin, draft: Draft, token: int) -> Draft:
    if model.lm.is_over_tokens:
        return after_lm_token(model, draft, token, origin.after == roles.PAUSES)
    return draft


@inline
def _put_beginnings(
    model: Model,
    origin: _Origin,
    draft: Draft,
    frame: Frame,
    cutoff: float,
    moves: Moves,
    count: int,
) -> int:
    """The tokens that can follow a word which the draft has ended."""
    needed = cutoff - draft.gain - _best_bonus(model)
    least_score = needed - max(model.weights.word_score, 0.0)
    for rank in range(frame.likely_tokens.size):
        token = i64(frame.likely_tokens[rank])
        if token == NOTHING or frame.scores[token] < least_score:
            break
        if frame.scores[token] + best_beginning(model, token) < needed:
            continue
        if token in (origin.previous, model.tokens.blank) or not _junction(model, origin, token)[1]:
            continue
        onward = _with_token_scored(model, origin, draft, token)
        if onward.node == NOTHING:
            continue
        if model.tokens.rows[u32(token), roles.KIND] == roles.PUNCTUATION:
            count = _put(model, onward, token, roles.GOES_ON, moves, count)
        else:
            count = _put_token(model, onward, token, 0, moves, count)
    return count


@inline
def _put_word_ends(
    model: Model, origin: _Origin, kind: int, frame: Frame, cutoff: float, moves: Moves, count: int
) -> int:
    """Ends the word in progress in each way, and goes on to a token or, for FINAL, ends."""
    here = origin.draft
    entry = i64(model.words.nodes[u32(here.node), FIRST_ENTRY])
    if entry == NOTHING and here.node != ROOT and not model.words.is_open:
        return count
    choice = 0
    while True:
        ended = here if here.node == ROOT else after_word(model, here, entry, choice)
        if origin.word_flags & roles.SHARES_A_TOKEN:
            ended = with_label(ended, UNKNOWN_WORD)
        if ended.node != NOTHING and kind == FINAL:
            count = _put_final(model, ended, moves, count)
        elif ended.node != NOTHING:
            count = _put_beginnings(model, origin, ended, frame, cutoff, moves, count)

        if entry == NOTHING:
            return count
        choice += 1
        if ended.node == NOTHING or choice >= model.grammar.max_choices:
            choice = 0
            entry = i64(model.words.entries[u32(entry), NEXT_ENTRY])
            if entry == NOTHING:
                return count


@inline
def _put_continuations(
    model: Model, origin: _Origin, frame: Frame, cutoff: float, moves: Moves, count: int
) -> tuple[int, bool]:
    """The tokens that go on with the word in progress. Also tells whether any could follow it."""
    here = origin.draft
    # These bounds spare hopeless tokens their look-ups.
    to_go_on = cutoff - look_ahead(model, here.node) - _best_bonus(model)
    to_begin = cutoff - model.weights.word_score - _best_bonus(model)
    to_begin -= max(model.weights.word_score, 0.0)
    is_worth_ending = False
    for rank in range(frame.likely_tokens.size):
        token = i64(frame.likely_tokens[rank])
        if token == NOTHING:
            break
        acoustic_score = frame.scores[token]
        if acoustic_score < to_go_on and (is_worth_ending or acoustic_score < to_begin):
            break
        if token in (origin.previous, model.tokens.blank):
            continue
        can_go_on, can_begin = _junction(model, origin, token)
        is_worth_ending |= can_begin and acoustic_score >= to_begin
        if can_go_on and acoustic_score >= to_go_on:
            onward = _with_token_scored(model, origin, here, token)
            if onward.node != NOTHING:
                count = _put_token(model, onward, token, origin.word_flags, moves, count)
    return count, is_worth_ending


@inline
def _origin(hypothesis: Record) -> _Origin:
    lm_state = i64(hypothesis.lm_state)
    node = i64(hypothesis.node)
    last_token = i64(hypothesis.last_token)
    return _Origin(
        draft=Draft(lm_state, node, i64(hypothesis.hotword_state), NOTHING, 0.0, 0.0, 0.0),
        previous=last_token >> roles.TOKEN_SHIFT,
        after=last_token & roles.AFTER_MASK,
        word_flags=last_token & (roles.STALLED | roles.SHARES_A_TOKEN),
    )


@inline
def _list_moves(
    model: Model, hypothesis: Record, kind: int, frame: Frame, cutoff: float, moves: Moves
) -> int:
    origin = _origin(hypothesis)
    count = 0
    is_worth_ending = True
    if kind != FINAL:
        count = _put_blank_and_repeat(model, origin, frame, cutoff, moves)
        if origin.draft.node != ROOT:
            count, is_worth_ending = _put_continuations(model, origin, frame, cutoff, moves, count)
    if is_worth_ending:
        count = _put_word_ends(model, origin, kind, frame, cutoff, moves, count)
    return count


@kernel
def search_words(model_fields: Any, request: Any) -> int:
    """The kernel for a `Search`, given a Model as plain tuples, which Numba takes in far faster."""
    words, tokens, lm, grammar, phrases, weights = model_fields
    model = Model(
        Words(*words),
        TokenTable(*tokens),
        LanguageModel(*lm),
        Grammar(*grammar),
        Phrases(*phrases),
        Weights(*weights),
    )
    max_endings = model.words.max_homophones * model.grammar.max_choices
    # Besides the blank and the repeat, each split of each token goes on or follows a word's end.
    max_moves = 2 + (model.tokens.total_splits + 1) * (2 + max_endings)
    traits = Traits(
        max_moves=max_moves,
        is_usable=model.tokens.is_usable,
        min_token_beam=0.0 if model.words.is_open else _CLOSED_TOKEN_BEAM,
    )
    return search_frames(_list_moves, model, traits, request)
