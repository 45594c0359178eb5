"""The beam search's moves through CTC's topology, a trie of spellings and an n-gram model at once.

A state is (the model's history, the trie's node, the last token). A word is scored, and becomes a
move's label, on the token after its last: a delimiter, or the first of the next word.
"""

from typing import Any, NamedTuple

import numpy as np

from gtnpy.kernels.beam import (
    CONTEXT,
    EARLIER,
    ENDING,
    LAST,
    NOTHING,
    PLACE,
    RECORDED_LABEL,
    RECORDED_TOKEN,
    STARTED,
    Frame,
    put_move,
    search,
)
from gtnpy.kernels.index import at, mix
from gtnpy.kernels.jit import Array, i64, inline, kernel, u32
from gtnpy.kernels.ngrams import NEXT_STATE, find

ROOT, UNKNOWN = 0, 1  # Trie nodes: between words, and inside a word that it lacks.
# Columns of `nodes`. The last two hold a flag, and the bits of a float32: the best unigram below.
PARENT, SYMBOL, DEPTH, FIRST_ENTRY, HOT_BELOW, BEST_BELOW = range(6)
# Columns of `spellings`, each an entry at a node. The last holds the bits of its log-probability.
NEXT_ENTRY, WORD, MODEL_LABEL, IS_HOT, CHANCE = range(5)
# Columns of `tokens`: its role, and where its symbols begin.
ROLE, FIRST_SYMBOL = range(2)
CONTINUES, BEGINS, EITHER, SEPARATES, SILENT_TOKEN = range(5)

_LEAST_BLANK = -1e4  # Some hypothesis must survive a frame that rules all of them out.
_UNSEEN_HOTWORD = -14.0  # As a rare word that the model knows.


class Settings(NamedTuple):
    lm_weight: float
    word_score: float
    unknown_word: float  # This and the next are already weighted.
    unknown_symbol: float
    hotword: float


@inline
def _as_float(bits: int) -> float:
    return np.float64(np.int32(bits).view(np.float32))


@inline
def _child_slot(nodes: Array, table: Array, node: int, symbol: int) -> int:
    slot = i64(mix(np.uint64(i64(node) << 32 | symbol)) >> np.uint64(1))
    while True:
        slot &= table.size - 1
        child = u32(at(table, slot))
        if not child or (nodes[child, PARENT] == node and nodes[child, SYMBOL] == symbol):
            return slot
        slot += 1


@kernel
def build_trie(
    symbols: Array, ends: Array, unigrams: Array, spellings: Array, nodes: Array, table: Array
) -> int:
    """Enters the spellings' symbols, which lie end to end, into zeroed arrays. Counts the nodes."""
    count, begin, worst = 2, 0, np.float32(-np.inf).view(np.int32)
    nodes[ROOT, FIRST_ENTRY] = nodes[UNKNOWN, FIRST_ENTRY] = NOTHING
    for entry, end in enumerate(ends):
        node = ROOT
        for symbol in symbols[begin:end]:
            slot = _child_slot(nodes, table, node, symbol)
            if not table[slot]:
                nodes[count, PARENT], nodes[count, SYMBOL], nodes[count, DEPTH] = (
                    node,
                    symbol,
                    nodes[node, DEPTH] + 1,
                )
                nodes[count, FIRST_ENTRY], nodes[count, BEST_BELOW], table[slot] = (
                    NOTHING,
                    worst,
                    count,
                )
                count += 1
            node = table[slot]
            nodes[node, HOT_BELOW] |= spellings[entry, IS_HOT]
            unigram = (
                _UNSEEN_HOTWORD
                if spellings[entry, IS_HOT] and unigrams[entry] == -np.inf
                else unigrams[entry]
            )
            if unigram > _as_float(nodes[node, BEST_BELOW]):
                nodes[node, BEST_BELOW] = np.float32(unigram).view(np.int32)
        spellings[entry, NEXT_ENTRY], nodes[node, FIRST_ENTRY], begin = (
            nodes[node, FIRST_ENTRY],
            entry,
            end,
        )
    return count


@inline
def _owed(model: Any, node: int) -> float:
    """A guess at what the word in progress will score, so that it can compete with finished ones."""
    nodes, settings = model.nodes, model.settings
    if node <= UNKNOWN:
        return settings.word_score * node
    row = u32(node)
    known = settings.lm_weight * max(_as_float(nodes[row, BEST_BELOW]), -1e4)
    return (
        settings.word_score
        + max(known, settings.unknown_word)
        + settings.hotword * nodes[row, HOT_BELOW]
    )


@inline
def _spell(
    model: Any,
    context: int,
    node: int,
    token: int,
    word: int,
    gain: float,
    moves: Array,
    gains: Array,
    count: int,
) -> int:
    """Adds the move that takes a token's symbols from a node, if there is one."""
    settings = model.settings
    for i in range(model.tokens[token, FIRST_SYMBOL], model.tokens[token + 1, FIRST_SYMBOL]):
        if node != UNKNOWN:
            child = at(
                model.table, _child_slot(model.nodes, model.table, node, at(model.symbols, i))
            )
            if child:
                node = i64(child)
                continue
            if not model.is_open:
                return count
            gain += settings.unknown_word + settings.unknown_symbol * model.nodes[node, DEPTH]
            node, context = UNKNOWN, model.after_unknown
        gain += settings.unknown_symbol
    return put_move(
        moves, gains, count, (context, node, token), token, word, gain, _owed(model, node)
    )


@inline
def _after_word(
    model: Any,
    context: int,
    token: int,
    word: int,
    gain: float,
    moves: Array,
    gains: Array,
    count: int,
) -> int:
    if token != NOTHING:
        return _spell(model, context, ROOT, token, word, gain, moves, gains, count)
    if model.links.size:
        gain += (
            model.settings.lm_weight * find(model.links, model.scores, context, model.end_label)[0]
        )
    return put_move(moves, gains, count, (0, 0, 0), NOTHING, word, gain, 0.0)


@inline
def _end_word(
    model: Any, context: int, node: int, token: int, moves: Array, gains: Array, count: int
) -> int:
    """Adds a move for each word that can end at a node, on to a token or to the utterance's end."""
    settings, spellings, entry = (
        model.settings,
        model.spellings,
        model.nodes[u32(node), FIRST_ENTRY],
    )
    while True:
        word, gain, after = model.unknown_label, settings.word_score, context
        if node == ROOT:
            word, gain = NOTHING, 0.0
        elif entry != NOTHING:
            word, label, is_hot = (
                i64(spellings[entry, WORD]),
                spellings[entry, MODEL_LABEL],
                spellings[entry, IS_HOT],
            )
            gain += _as_float(spellings[entry, CHANCE]) + settings.hotword * is_hot
            if label != NOTHING:
                score, found = find(model.links, model.scores, context, label)
                gain, after = (
                    gain + settings.lm_weight * score,
                    i64(model.links[u32(found), NEXT_STATE]),
                )
            elif model.links.size:
                gain += settings.lm_weight * _UNSEEN_HOTWORD if is_hot else settings.unknown_word
                after = model.after_unknown
            entry = spellings[entry, NEXT_ENTRY]
        elif not model.is_open:
            return count
        elif node != UNKNOWN:
            gain += settings.unknown_word + settings.unknown_symbol * model.nodes[node, DEPTH]
            after = model.after_unknown
        count = _after_word(model, after, token, word, gain, moves, gains, count)
        if entry == NOTHING:
            return count


@inline
def _moves(
    model: Any,
    hyps: Array,
    h: int,
    kind: int,
    frame: Frame,
    least: float,
    moves: Array,
    gains: Array,
) -> int:
    context, node, last = i64(hyps[h, CONTEXT]), i64(hyps[h, PLACE]), i64(hyps[h, LAST])
    count, blank, settings = 0, model.blank, model.settings
    owed = _owed(model, node)
    if kind != ENDING:
        frame.scores[blank] = max(frame.scores[blank], _LEAST_BLANK)
        if frame.scores[blank] + owed >= least:
            count = put_move(moves, gains, count, (context, node, blank), blank, NOTHING, 0.0, owed)
        if last != blank and frame.scores[last] + owed >= least:
            count = put_move(moves, gains, count, (context, node, last), last, NOTHING, 0.0, owed)
    # The most that a move can add, so that hopeless ones need no look-up.
    bonus = max(settings.word_score, 0.0) + max(settings.hotword, 0.0)
    within = bonus if node == ROOT else owed
    across = (bonus if node != UNKNOWN else settings.word_score) * (node != ROOT)
    for k in range(1 if kind == ENDING else frame.tokens.size):
        token, role, slack = NOTHING, SEPARATES, np.inf
        if kind != ENDING:
            token = i64(frame.tokens[k])
            if token == NOTHING or frame.scores[token] + max(within, across + bonus) < least:
                break
            role = model.tokens[token, ROLE]
            if token in (last, blank):
                continue
            slack = frame.scores[token] - least
        if (role == CONTINUES or (role == EITHER and node != ROOT)) and slack + within >= 0:
            count = _spell(model, context, node, token, NOTHING, 0.0, moves, gains, count)
        if role != CONTINUES and slack + across + bonus * (role != SEPARATES) >= 0:
            count = _end_word(model, context, node, token, moves, gains, count)
    return count


class _Model(NamedTuple):
    nodes: Array
    table: Array
    spellings: Array
    tokens: Array
    symbols: Array
    links: Array
    scores: Array
    blank: int
    unknown_label: int
    after_unknown: int
    end_label: int
    is_open: int
    settings: Settings


@kernel
def search_words(
    nodes: Array,
    table: Array,
    spellings: Array,
    tokens: Array,
    symbols: Array,
    links: Array,
    scores: Array,
    usable: Array,
    numbers: Array,
    weights: Array,
    run: Any,
) -> int:
    """`numbers` are the model's five integers and the most homophones, and `weights` its settings.

    `run` holds the arguments of `search` from `scores` on.
    """
    settings = Settings(weights[0], weights[1], weights[2], weights[3], weights[4])
    facts = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    model = _Model(nodes, table, spellings, tokens, symbols, links, scores, *facts, settings)
    return search(_moves, model, 2 + (usable.size + 1) * (2 + numbers[5]), False, usable, *run)


@kernel
def trace_words(
    records: Array, marks: Array, record: int, frames: int, acoustic: float, tokens: Array
) -> Array:
    """A row for each token with symbols on a path: its word's label, token, start, end and score.

    The label is on a word's last token alone, and is NOTHING - 1 for a word that never ended.
    """
    count, step = 0, record
    while step != NOTHING:
        count, step = count + 1, records[step, EARLIER]
    rows, label, end = np.empty((count, 5)), NOTHING - 1, frames
    while record != NOTHING:
        token, start = records[record, RECORDED_TOKEN], records[record, STARTED]
        if token != NOTHING and tokens[token + 1, FIRST_SYMBOL] > tokens[token, FIRST_SYMBOL]:
            count -= 1
            rows[count, 0], rows[count, 1], rows[count, 2], rows[count, 3] = (
                label,
                token,
                start,
                end,
            )
            rows[count, 4], label = acoustic - marks[record], NOTHING
        if records[record, RECORDED_LABEL] != NOTHING:
            label = records[record, RECORDED_LABEL]
        end, acoustic, record = start, marks[record], records[record, EARLIER]
    return rows[count:]
