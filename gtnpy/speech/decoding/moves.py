"""The decoder as a model for the beam search: CTC's topology, words, an n-gram model and hotwords.

The four are composed on the fly, so a state has a part for each. A word is scored, and its entry
becomes a move's label, on the token after its last. Words that share a token are each scored, but a
move has room for one label, so together they get that of an unknown word.

Each `_put` function adds moves to the `count` that there are, and returns the new count.
"""

from typing import Any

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
from gtnpy.speech.decoding.look_ahead import credit, doubt, look_ahead
from gtnpy.speech.decoding.model import (
    UNKNOWN_WORD,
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
    gain = Gain(draft.gain, draft.lm_score, look_ahead=0.0, credit=0.0, doubt=0.0)
    return put_move(moves, count, State(0, 0, 0, 0), NOTHING, draft.label, gain)


@inline
def _put_word_ends(
    model: Model, draft: Draft, token: int, flags: int, moves: Moves, count: int
) -> int:
    """Ends the word in progress as each homophone, and goes on to a token or, for NOTHING, ends."""
    words = model.words
    entry = i64(words.nodes[u32(draft.node), FIRST_ENTRY])
    if entry == NOTHING and draft.node != ROOT and not words.is_open:
        return count
    while True:
        onward = draft if draft.node == ROOT else after_word(model, draft, entry)
        if flags & roles.SHARES_A_TOKEN:
            onward = with_label(onward, UNKNOWN_WORD)
        if token == NOTHING:
            count = _put_final(model, onward, moves, count)
        elif model.tokens.rows[u32(token), roles.KIND] == roles.PUNCTUATION:
            count = _put(model, onward, token, roles.GOES_ON, moves, count)
        else:
            count = _put_token(model, onward, token, 0, moves, count)
        if entry != NOTHING:
            entry = i64(words.entries[u32(entry), NEXT_ENTRY])
        if entry == NOTHING:
            return count


@inline
def _put_blank_and_repeat(
    model: Model, here: Draft, previous: int, flags: int, frame: Frame, cutoff: float, moves: Moves
) -> int:
    """CTC's two moves that write nothing. They come first."""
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
def _junction(model: Model, node: int, after: int, token: int) -> tuple[bool, bool]:
    """Whether a token can go on with the word in progress, and whether it can begin another."""
    if node == ROOT:
        return False, True
    before = model.tokens.rows[u32(token), roles.BEFORE]
    if after >= roles.ENDS or before == roles.BEGINS:
        return False, True
    if before == roles.UNSPACED:
        return node != UNKNOWN, True
    return True, before == roles.MAY_BEGIN or (after == roles.MAY_END and before == roles.JOINS)


@inline
def _most_to_gain(model: Model, node: int) -> tuple[float, float]:
    """What a token can add to a priority at best: by going on with a word, and by beginning one."""
    weights = model.weights
    bonus = model.phrases.max_bonus + weights.lm_weight * model.phrases.max_refund
    word_scores = max(weights.word_score, 0.0)
    if node != ROOT:
        word_scores += weights.word_score
    return look_ahead(model, node) + bonus, word_scores + bonus


@inline
def _list_moves(
    model: Model, hypothesis: Record, kind: int, frame: Frame, cutoff: float, moves: Moves
) -> int:
    node = i64(hypothesis.node)
    here = Draft(i64(hypothesis.lm_state), node, i64(hypothesis.hotword_state), NOTHING, 0.0, 0.0)
    previous = i64(hypothesis.last_token) >> roles.TOKEN_SHIFT
    after = i64(hypothesis.last_token) & roles.AFTER_MASK
    word_flags = i64(hypothesis.last_token) & (roles.STALLED | roles.SHARES_A_TOKEN)
    if kind == FINAL:
        return _put_word_ends(model, here, NOTHING, word_flags, moves, 0)

    count = _put_blank_and_repeat(model, here, previous, after | word_flags, frame, cutoff, moves)
    # These bounds spare hopeless tokens their look-ups.
    by_going_on, by_beginning = _most_to_gain(model, node)
    for rank in range(frame.likely_tokens.size):
        token = i64(frame.likely_tokens[rank])
        if token == NOTHING:
            break
        acoustic_score = frame.scores[token]
        if acoustic_score + max(by_going_on, by_beginning) < cutoff:
            break
        if token in (previous, model.tokens.blank):
            continue
        draft = here
        if model.lm.is_over_tokens:
            draft = after_lm_token(model, here, token, after == roles.PAUSES)
        can_go_on, can_begin = _junction(model, node, after, token)
        if can_go_on and acoustic_score + by_going_on >= cutoff:
            count = _put_token(model, draft, token, word_flags, moves, count)
        if can_begin and acoustic_score + by_beginning >= cutoff:
            count = _put_word_ends(model, draft, token, word_flags, moves, count)
    return count


@kernel
def search_words(model_fields: Any, request: Any) -> int:
    """The kernel for a `Search`, given a Model as plain tuples, which Numba takes in far faster."""
    words, tokens, lm, phrases, weights = model_fields
    model = Model(
        Words(*words), TokenTable(*tokens), LanguageModel(*lm), Phrases(*phrases), Weights(*weights)
    )
    # Besides the blank and the repeat, each split of each token goes on or follows a homophone.
    max_moves = 2 + (model.tokens.total_splits + 1) * (2 + model.words.max_homophones)
    traits = Traits(
        max_moves=max_moves,
        usable_tokens=model.tokens.usable,
        min_token_beam=0.0 if model.words.is_open else _CLOSED_TOKEN_BEAM,
    )
    return search_frames(_list_moves, model, traits, request)
