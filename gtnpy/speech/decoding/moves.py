"""The beam search's moves through CTC's topology, the words, a language model and hotwords at once.

A state is the model's history, the word trie's node, the last token, and the hotwords' state. A word
is scored, and its entry becomes a move's label, on the token after its last. Words that share a token
are each scored, but a move has room for one label, so together they get that of an unknown word.
"""

from typing import Any, NamedTuple

from gtnpy.core.constants import Array
from gtnpy.core.index import at
from gtnpy.jit.decorators import i64, inline, kernel, u32
from gtnpy.ops.beam import kernels as beam
from gtnpy.ops.beam.kernels import CONTEXT, ENDING, LAST, NOTHING, PHRASE, PLACE, Frame, put_move
from gtnpy.speech.decoding import phrase_trie
from gtnpy.speech.decoding import token_roles as roles
from gtnpy.speech.decoding.trie import as_float, child_of
from gtnpy.speech.decoding.word_trie import (
    AS_RARE,
    AS_UNKNOWN,
    BEST_BELOW,
    CAPITAL_ROOT,
    COST,
    DEPTH,
    END_SYMBOL,
    FIRST_ENTRY,
    MODEL_LABEL,
    NEXT_ENTRY,
    PRONUNCIATION,
    ROOT,
    UNKNOWN,
)
from gtnpy.speech.lm.ngram_kernels import NEXT_STATE, find

UNKNOWN_WORD = -2  # The label of a move that ends a word with no entry.

_LEAST_BLANK = -1e4  # Some hypothesis must survive a frame that rules all of them out.
_CLOSED_TOKEN_BEAM = 18.0  # The way out of an unknown word is through unlikely tokens.
_STALLING_LOSS = 2.0  # What it must cost to pass over a token, for a word to count as stalled.
_MOST_PLACES = 62  # Where a word could end inside one token. Each takes a bit of an integer.


class Words(NamedTuple):
    nodes: Array
    table: Array
    entries: Array
    most_homophones: int
    is_open: int


class TokenTable(NamedTuple):
    rows: Array
    symbols: Array
    usable: Array
    blank: int
    are_symbols: int  # Whether the tokens are themselves the symbols, as with a lexicon.
    total_ways: int


class LanguageModel(NamedTuple):
    links: Array
    scores: Array
    start: int
    after_unknown: int
    end_label: int
    is_over_tokens: int
    pause_label: int  # The delimiter's, in a model over tokens, or NOTHING.


class Phrases(NamedTuple):
    nodes: Array
    table: Array
    values: Array
    highest_bonus: float
    most_waived: float


class Weights(NamedTuple):
    lm_weight: float
    word_score: float
    unseen: float  # For a word or token that the model lacks. This and the rest are weighted.
    rare: float  # For a hotword that the model lacks.
    unknown_word: float  # For a word that the vocabulary lacks, before its symbols.
    unknown_symbol: float


class _Model(NamedTuple):
    words: Words
    tokens: TokenTable
    lm: LanguageModel
    phrases: Phrases
    weights: Weights


class _Move(NamedTuple):
    """A move as it is being worked out."""

    context: int
    node: int
    phrase: int
    label: int
    gain: float
    lm_score: float


@inline
def _look_ahead(model: _Model, node: int) -> float:
    """A guess at what the word in progress will score, so that it can compete with finished ones."""
    weights = model.weights
    if node <= UNKNOWN:
        return weights.word_score if node == UNKNOWN else 0.0
    unigram = max(as_float(model.words.nodes[u32(node), BEST_BELOW]), -1e4)
    return weights.word_score + max(weights.lm_weight * unigram, weights.unknown_word)


@inline
def _credit(model: _Model, phrase: int) -> float:
    values = model.phrases.values
    waived = model.weights.lm_weight * values[u32(phrase), phrase_trie.WAIVED_SHARE]
    return values[u32(phrase), phrase_trie.BONUS_SHARE] + waived


@inline
def _doubt(model: _Model, node: int) -> float:
    """How far a word's beginning would fall if it turned out to be that of an unknown word.

    One that has stalled, by passing over a likely token, may be waiting for letters that never
    come. Without doubt, it would prune the unknown word that was said, and swallow all the rest.
    """
    words = model.words
    if node <= UNKNOWN or not words.is_open or words.nodes[u32(node), FIRST_ENTRY] != NOTHING:
        return 0.0
    weights = model.weights
    as_unknown = weights.unknown_word + weights.unknown_symbol * words.nodes[u32(node), DEPTH]
    return max(_look_ahead(model, node) - weights.word_score - as_unknown, 0.0)


@inline
def _put(
    model: _Model, move: _Move, token: int, flags: int, moves: Array, gains: Array, count: int
) -> int:
    """`flags` are the token's AFTER, and perhaps STALLED and SHARES_A_TOKEN."""
    doubt = _doubt(model, move.node) if flags & roles.STALLED else 0.0
    if not doubt:
        flags &= ~roles.STALLED
    state = move.context, move.node, token << roles.TOKEN_SHIFT | flags, move.phrase
    credit = _credit(model, move.phrase)
    gain = move.gain, move.lm_score, _look_ahead(model, move.node), credit
    return put_move(moves, gains, count, state, token, move.label, gain, doubt)


@inline
def _scored(model: _Model, move: _Move, label: int) -> _Move:
    """After one of the language model's words."""
    score, found = find(model.lm.links, model.lm.scores, move.context, label)
    context = i64(model.lm.links[u32(found), NEXT_STATE])
    gain = move.gain + model.weights.lm_weight * score
    return _Move(context, move.node, move.phrase, move.label, gain, move.lm_score + score)


@inline
def _unscored(model: _Model, move: _Move, penalty: float) -> _Move:
    """After a word that the language model lacks, which breaks its history."""
    context = model.lm.after_unknown
    return _Move(context, move.node, move.phrase, move.label, move.gain + penalty, move.lm_score)


@inline
def _as_unknown(model: _Model, move: _Move) -> _Move:
    """Leaves the trie, and pays for the symbols so far."""
    depth = model.words.nodes[u32(move.node), DEPTH]
    gain = move.gain + model.weights.unknown_word + model.weights.unknown_symbol * depth
    context = move.context if model.lm.is_over_tokens else model.lm.after_unknown
    return _Move(context, UNKNOWN, move.phrase, move.label, gain, move.lm_score)


@inline
def _matched(model: _Model, move: _Move, symbol: int) -> _Move:
    """After the hotwords have read a symbol."""
    phrases = model.phrases
    if len(phrases.nodes) == phrase_trie.WORD_START + 1:
        return move
    state = phrase_trie.next_state(phrases.nodes, phrases.table, move.phrase, symbol)
    if state < 0:
        return move
    waived = model.weights.lm_weight * phrases.values[u32(state), phrase_trie.WAIVED]
    gain = move.gain + phrases.values[u32(state), phrase_trie.BONUS] + waived
    return _Move(move.context, move.node, state, move.label, gain, move.lm_score)


@inline
def _at(move: _Move, node: int, label: int, gain: float) -> _Move:
    return _Move(move.context, node, move.phrase, label, move.gain + gain, move.lm_score)


@inline
def _with_token_scored(model: _Model, move: _Move, token: int, after: int) -> _Move:
    """For a language model over tokens. A delimiter counts once, when a word follows it."""
    label = i64(model.tokens.rows[u32(token), roles.TOKEN_LABEL])
    if label == roles.UNSCORED:
        return move
    if after == roles.PAUSES and model.lm.pause_label != NOTHING and move.context != model.lm.start:
        move = _scored(model, move, model.lm.pause_label)
    if label == roles.UNSEEN:
        return _unscored(model, move, model.weights.unseen)
    return _scored(model, move, label)


@inline
def _with_word_ended(model: _Model, move: _Move, entry: int) -> _Move:
    """Scores the word of an entry, or an unknown word for NOTHING, and goes back to the root."""
    entries = model.words.entries
    row = u32(entry)
    if move.node != UNKNOWN and (entry == NOTHING or entries[row, COST] == AS_UNKNOWN):
        move = _as_unknown(model, move)
    elif entry != NOTHING and entries[row, MODEL_LABEL] != NOTHING:
        move = _scored(model, move, i64(entries[row, MODEL_LABEL]))
    elif entry != NOTHING and model.lm.links.size and not model.lm.is_over_tokens:
        is_rare = entries[row, COST] == AS_RARE
        move = _unscored(model, move, model.weights.rare if is_rare else model.weights.unseen)
    label = UNKNOWN_WORD
    gain = model.weights.word_score
    symbol = phrase_trie.WORD_END
    if entry != NOTHING:
        label = entry
        gain += as_float(entries[row, PRONUNCIATION])
        symbol = i64(entries[row, END_SYMBOL])
    return _matched(model, _at(move, ROOT, label, gain), symbol)


@inline
def _spelt(model: _Model, move: _Move, token: int, cuts: int, may_leave: bool) -> tuple[_Move, int]:
    """After a token's symbols. The node is NOTHING if they leave the trie and may not.

    Wherever a word could end inside the token, the next bit of `cuts` says whether it does.
    Also returns how many such places were met.
    """
    row = u32(token)
    rows = model.tokens.rows
    if move.node == ROOT and rows[row, roles.IS_CAPITAL]:
        move = _at(move, CAPITAL_ROOT, move.label, 0.0)
    may_cut = rows[row, roles.WAYS] > 1
    places = 0
    for i in range(rows[row, roles.FIRST_SYMBOL], rows[row + 1, roles.FIRST_SYMBOL]):
        if may_cut and i > rows[row, roles.FIRST_SYMBOL] and places < _MOST_PLACES:
            entry = i64(model.words.nodes[u32(move.node), FIRST_ENTRY])
            if entry != NOTHING:
                if (cuts >> places) & 1:
                    move = _at(_with_word_ended(model, move, entry), ROOT, move.label, 0.0)
                places += 1
        symbol = at(model.tokens.symbols, i)
        child = 0
        if move.node != UNKNOWN:
            child = child_of(model.words.nodes, model.words.table, move.node, symbol)
        if child:
            move = _at(move, child, move.label, 0.0)
        elif may_leave:
            move = move if move.node == UNKNOWN else _as_unknown(model, move)
            move = _at(move, UNKNOWN, move.label, model.weights.unknown_symbol)
        else:
            return _at(move, NOTHING, move.label, 0.0), places
        # To the hotwords, punctuation inside a word is what it is between two.
        parts = rows[row, roles.KIND] == roles.PUNCTUATION and not model.tokens.are_symbols
        move = _matched(model, move, phrase_trie.WORD_END if parts else symbol)
    return move, places


@inline
def _next_cuts(cuts: int, places: int) -> int:
    """Cuts at the last place that was passed over, so longer words come first. NOTHING if none was."""
    for place in range(places - 1, -1, -1):
        bit = 1 << place
        if not cuts & bit:
            return (cuts & (bit - 1)) | bit
    return NOTHING


@inline
def _put_spelt(
    model: _Model, move: _Move, token: int, flags: int, moves: Array, gains: Array, count: int
) -> int:
    """Reads a token in each way. Punctuation goes on only with a known word, such as e-mail."""
    rows = model.tokens.rows
    is_punctuation = rows[u32(token), roles.KIND] == roles.PUNCTUATION
    may_leave = model.words.is_open != 0 and not is_punctuation
    flags |= i64(rows[u32(token), roles.AFTER])
    cuts = 0
    for _ in range(rows[u32(token), roles.WAYS]):
        onward, places = _spelt(model, move, token, cuts, may_leave)
        if onward.node != NOTHING:
            shares = roles.SHARES_A_TOKEN if cuts else 0
            count = _put(model, onward, token, flags | shares, moves, gains, count)
        cuts = _next_cuts(cuts, places)
        if cuts == NOTHING:
            break
    return count


@inline
def _put_ending(model: _Model, move: _Move, moves: Array, gains: Array, count: int) -> int:
    if model.lm.links.size:
        ended = _scored(model, move, model.lm.end_label)
        if model.lm.pause_label != NOTHING:  # Some models' sentences end with the delimiter.
            paused = _scored(model, _scored(model, move, model.lm.pause_label), model.lm.end_label)
            ended = paused if paused.lm_score > ended.lm_score else ended
        move = ended
    gain = move.gain, move.lm_score, 0.0, 0.0
    return put_move(moves, gains, count, (0, 0, 0, 0), NOTHING, move.label, gain)


@inline
def _put_new_words(
    model: _Model, move: _Move, token: int, flags: int, moves: Array, gains: Array, count: int
) -> int:
    """Ends the word in progress in each way, and goes on to a token or, for NOTHING, to the end."""
    words = model.words
    entry = i64(words.nodes[u32(move.node), FIRST_ENTRY])
    if entry == NOTHING and move.node != ROOT and not words.is_open:
        return count
    while True:
        onward = move if move.node == ROOT else _with_word_ended(model, move, entry)
        if flags & roles.SHARES_A_TOKEN:
            onward = _at(onward, ROOT, UNKNOWN_WORD, 0.0)
        if token == NOTHING:
            count = _put_ending(model, onward, moves, gains, count)
        elif model.tokens.rows[u32(token), roles.KIND] == roles.PUNCTUATION:
            count = _put(model, onward, token, roles.GOES_ON, moves, gains, count)
        else:
            count = _put_spelt(model, onward, token, 0, moves, gains, count)
        entry = NOTHING if entry == NOTHING else i64(words.entries[u32(entry), NEXT_ENTRY])
        if entry == NOTHING:
            return count


@inline
def _junction(model: _Model, node: int, after: int, token: int) -> tuple[bool, bool]:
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
def _list_moves(
    model: _Model,
    hyps: Array,
    h: int,
    kind: int,
    frame: Frame,
    least: float,
    moves: Array,
    gains: Array,
) -> int:
    node = i64(hyps[h, PLACE])
    here = _Move(i64(hyps[h, CONTEXT]), node, i64(hyps[h, PHRASE]), NOTHING, 0.0, 0.0)
    last = i64(hyps[h, LAST]) >> roles.TOKEN_SHIFT
    after = i64(hyps[h, LAST]) & roles.AFTER_MASK
    of_word = i64(hyps[h, LAST]) & (roles.STALLED | roles.SHARES_A_TOKEN)
    blank = model.tokens.blank
    look_ahead = _look_ahead(model, node)
    count = 0
    if kind != ENDING:
        frame.scores[blank] = max(frame.scores[blank], _LEAST_BLANK)
        needed = least - look_ahead - _credit(model, here.phrase)
        by_waiting = max(frame.scores[blank], frame.scores[last])
        likeliest = frame.tokens[0]
        flags = after | of_word
        if likeliest != NOTHING and frame.scores[likeliest] - by_waiting > _STALLING_LOSS:
            flags |= roles.STALLED
        if frame.scores[blank] >= needed:
            count = _put(model, here, blank, flags, moves, gains, count)
        if last != blank and frame.scores[last] >= needed:
            count = _put(model, here, last, flags, moves, gains, count)

    # The most that a move can add, so that hopeless ones need no look-up.
    weights = model.weights
    bonus = model.phrases.highest_bonus + weights.lm_weight * model.phrases.most_waived
    by_going_on = look_ahead + bonus
    by_beginning = max(weights.word_score, 0.0) + weights.word_score * (node != ROOT) + bonus
    for k in range(1 if kind == ENDING else frame.tokens.size):
        token = NOTHING
        move = here
        can_begin = True
        if kind != ENDING:
            token = i64(frame.tokens[k])
            if token == NOTHING or frame.scores[token] + max(by_going_on, by_beginning) < least:
                break
            if token in (last, blank):
                continue
            if model.lm.is_over_tokens:
                move = _with_token_scored(model, here, token, after)
            can_go_on, can_begin = _junction(model, node, after, token)
            can_begin &= frame.scores[token] + by_beginning >= least
            if can_go_on and frame.scores[token] + by_going_on >= least:
                count = _put_spelt(model, move, token, of_word, moves, gains, count)
        if can_begin:
            count = _put_new_words(model, move, token, of_word, moves, gains, count)
    return count


@kernel
def search_words(parts: Any, request: Any, arrays: Any) -> int:
    """`parts` are those of `_Model`, as plain tuples, which Numba takes in far less time."""
    model = _Model(
        Words(*parts[0]),
        TokenTable(*parts[1]),
        LanguageModel(*parts[2]),
        Phrases(*parts[3]),
        Weights(*parts[4]),
    )
    usable = model.tokens.usable
    most_moves = 2 + (model.tokens.total_ways + 1) * (2 + model.words.most_homophones)
    token_beam = 0.0 if model.words.is_open else _CLOSED_TOKEN_BEAM
    traits = beam.Traits(most_moves, False, usable, token_beam)
    return beam.search(_list_moves, model, traits, request, arrays)
