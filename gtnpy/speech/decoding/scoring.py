"""What the language model, unknown words and hotwords add to a move's score (shallow fusion).

Each function takes a draft of a move, and returns it with one more event accounted for.
"""

from typing import NamedTuple

from gtnpy.jit.decorators import i64, inline, u32
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding import phrase_trie
from gtnpy.speech.decoding import token_roles as roles
from gtnpy.speech.decoding import word_trie as trie
from gtnpy.speech.decoding.model import UNKNOWN_WORD, Model
from gtnpy.speech.decoding.trie import as_float
from gtnpy.speech.lm.ngram_kernels import Trie, find, state_after


class Draft(NamedTuple):
    """A move as it is being worked out."""

    lm_state: int
    node: int  # In the trie of words.
    hotword_state: int
    label: int  # The entry of the word that the move ends, UNKNOWN_WORD or NOTHING.
    gain: float
    lm_score: float  # The language model's part of the gain, before it is weighted.


@inline
def moved_to(draft: Draft, node: int, gain: float) -> Draft:
    """At another node of the trie, with `gain` added."""
    gain = draft.gain + gain
    return Draft(draft.lm_state, node, draft.hotword_state, draft.label, gain, draft.lm_score)


@inline
def with_label(draft: Draft, label: int) -> Draft:
    return Draft(draft.lm_state, draft.node, draft.hotword_state, label, draft.gain, draft.lm_score)


@inline
def _after_lm_word(model: Model, draft: Draft, lm_label: int) -> Draft:
    ngrams = Trie(*model.lm.trie)
    score, ngram = find(ngrams, draft.lm_state, lm_label)
    lm_state = state_after(ngrams, ngram)
    gain = draft.gain + model.weights.lm_weight * score
    lm_score = draft.lm_score + score
    return Draft(lm_state, draft.node, draft.hotword_state, draft.label, gain, lm_score)


@inline
def _after_unseen_word(model: Model, draft: Draft, penalty: float) -> Draft:
    """After a word that the language model lacks, which breaks its history."""
    lm_state = model.lm.state_after_unknown
    gain = draft.gain + penalty
    return Draft(lm_state, draft.node, draft.hotword_state, draft.label, gain, draft.lm_score)


@inline
def after_leaving_trie(model: Model, draft: Draft) -> Draft:
    """Makes the word in progress an unknown one, and pays for it and for its symbols so far."""
    depth = model.words.nodes[u32(draft.node), trie.DEPTH]
    gain = draft.gain + model.weights.unknown_word + model.weights.unknown_symbol * depth
    lm_state = draft.lm_state if model.lm.is_over_tokens else model.lm.state_after_unknown
    return Draft(lm_state, trie.UNKNOWN, draft.hotword_state, draft.label, gain, draft.lm_score)


@inline
def after_hotword_symbol(model: Model, draft: Draft, symbol: int) -> Draft:
    """Steps the hotwords' automaton, and adds what the phrases that end here earn."""
    phrases = model.phrases
    if len(phrases.nodes) == phrase_trie.NUM_ROOTS:
        return draft
    state = phrase_trie.next_state(phrases.nodes, phrases.table, draft.hotword_state, symbol)
    if state == phrase_trie.UNCHANGED:
        return draft
    refund = model.weights.lm_weight * phrases.values[u32(state), phrase_trie.REFUND]
    gain = draft.gain + phrases.values[u32(state), phrase_trie.BONUS] + refund
    return Draft(draft.lm_state, draft.node, state, draft.label, gain, draft.lm_score)


@inline
def after_lm_token(model: Model, draft: Draft, token: int, follows_pause: bool) -> Draft:
    """For a language model over tokens. A delimiter counts once, when a word follows it."""
    lm = model.lm
    lm_label = i64(model.tokens.rows[u32(token), roles.LM_LABEL])
    if lm_label == roles.UNSCORED:
        return draft
    if follows_pause and lm.pause_label != NOTHING and draft.lm_state != lm.start_state:
        draft = _after_lm_word(model, draft, lm.pause_label)
    if lm_label == roles.UNSEEN:
        return _after_unseen_word(model, draft, model.weights.unseen)
    return _after_lm_word(model, draft, lm_label)


@inline
def after_word(model: Model, draft: Draft, entry: int) -> Draft:
    """Scores an entry's word, or an unknown one for NOTHING, and goes back to the trie's root."""
    entries = model.words.entries
    weights = model.weights
    row = u32(entry)
    has_entry = entry != NOTHING
    if draft.node != trie.UNKNOWN and (not has_entry or entries[row, trie.COST] == trie.AS_UNKNOWN):
        draft = after_leaving_trie(model, draft)
    elif has_entry and entries[row, trie.LM_LABEL] != NOTHING:
        draft = _after_lm_word(model, draft, i64(entries[row, trie.LM_LABEL]))
    elif has_entry and model.lm.exists and not model.lm.is_over_tokens:
        is_rare = entries[row, trie.COST] == trie.AS_RARE
        draft = _after_unseen_word(model, draft, weights.rare if is_rare else weights.unseen)

    label = UNKNOWN_WORD
    gain = weights.word_score
    end_symbol = phrase_trie.WORD_END
    if has_entry:
        label = entry
        gain += as_float(entries[row, trie.PRONUNCIATION])
        end_symbol = i64(entries[row, trie.END_SYMBOL])
    draft = with_label(moved_to(draft, trie.ROOT, gain), label)
    return after_hotword_symbol(model, draft, end_symbol)


@inline
def after_sentence(model: Model, draft: Draft) -> Draft:
    """Scores </s>. Some models over tokens expect the delimiter before it, so the better way wins."""
    lm = model.lm
    if not lm.exists:
        return draft
    ended = _after_lm_word(model, draft, lm.end_label)
    if lm.pause_label == NOTHING:
        return ended
    paused = _after_lm_word(model, draft, lm.pause_label)
    paused = _after_lm_word(model, paused, lm.end_label)
    return paused if paused.lm_score > ended.lm_score else ended
