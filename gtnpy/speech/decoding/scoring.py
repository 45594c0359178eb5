"""What the language model, unknown words and hotwords add to a move's score (shallow fusion).

Each function takes a draft of a move, and returns it with one more event accounted for.
"""

from typing import NamedTuple

import numpy as np

from gtnpy.jit.decorators import i64, inline, u32
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding import grammar_walk, phrase_trie
from gtnpy.speech.decoding import token_roles as roles
from gtnpy.speech.decoding import word_trie as trie
from gtnpy.speech.decoding.model import UNKNOWN_WORD, Model
from gtnpy.speech.decoding.trie import as_float
from gtnpy.speech.lm.ngram_kernels import Trie, find, state_after


class Draft(NamedTuple):
    """A move as it is being worked out. Its node is NOTHING once it has proved impossible."""

    lm_state: int  # Or the grammar's.
    node: int  # In the trie of words.
    hotword_state: int
    label: int  # The entry of the word that the move ends, UNKNOWN_WORD or NOTHING.
    gain: float
    lm_score: float  # The language model's part of the gain, before it is weighted.
    bonus: float  # The part from hotwords and pronunciations.


@inline
def moved_to(draft: Draft, node: int, gain: float) -> Draft:
    """At another node of the trie, with `gain` added."""
    lm_state, _, hotword_state, label, old_gain, lm_score, bonus = draft
    return Draft(lm_state, node, hotword_state, label, old_gain + gain, lm_score, bonus)


@inline
def with_label(draft: Draft, label: int) -> Draft:
    lm_state, node, hotword_state, _, gain, lm_score, bonus = draft
    return Draft(lm_state, node, hotword_state, label, gain, lm_score, bonus)


@inline
def _with_lm_score(model: Model, draft: Draft, lm_state: int, score: float) -> Draft:
    _, node, hotword_state, label, gain, lm_score, bonus = draft
    if score == -np.inf:  # Even with a weight of 0.
        node = NOTHING
    gain += model.weights.lm_weight * score
    return Draft(lm_state, node, hotword_state, label, gain, lm_score + score, bonus)


@inline
def _with_bonus(draft: Draft, hotword_state: int, amount: float) -> Draft:
    lm_state, node, _, label, gain, lm_score, bonus = draft
    return Draft(lm_state, node, hotword_state, label, gain + amount, lm_score, bonus + amount)


@inline
def _after_lm_word(model: Model, draft: Draft, lm_label: int) -> Draft:
    ngrams = Trie(*model.lm.trie)
    score, ngram = find(ngrams, draft.lm_state, lm_label)
    return _with_lm_score(model, draft, state_after(ngrams, ngram), score)


@inline
def _after_unseen_word(model: Model, draft: Draft, penalty: float) -> Draft:
    """After a word that the language model lacks, which breaks its history."""
    draft = _with_lm_score(model, draft, model.lm.state_after_unknown, 0.0)
    return moved_to(draft, draft.node, penalty)


@inline
def after_leaving_trie(model: Model, draft: Draft) -> Draft:
    """Makes the word in progress an unknown one, and pays for it and for its symbols so far."""
    depth = model.words.nodes[u32(draft.node), trie.DEPTH]
    penalty = model.weights.unknown_word + model.weights.unknown_symbol * depth
    if not model.lm.is_over_tokens:
        draft = _after_unseen_word(model, draft, 0.0)
    return moved_to(draft, trie.UNKNOWN, penalty)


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
    return _with_bonus(draft, state, phrases.values[u32(state), phrase_trie.BONUS] + refund)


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
def _with_word_scored(model: Model, draft: Draft, entry: int, choice: int) -> Draft:
    entries = model.words.entries
    row = u32(entry)
    if model.grammar.exists:
        state, score = grammar_walk.follow(model.grammar, draft.lm_state, entry, choice)
        if state == NOTHING:
            return moved_to(draft, NOTHING, 0.0)
        return _with_lm_score(model, draft, state, score)
    if draft.node == trie.UNKNOWN:
        return draft
    if entry == NOTHING or entries[row, trie.COST] == trie.AS_UNKNOWN:
        return after_leaving_trie(model, draft)
    if entries[row, trie.LM_LABEL] != NOTHING:
        return _after_lm_word(model, draft, i64(entries[row, trie.LM_LABEL]))
    if model.lm.exists and not model.lm.is_over_tokens:
        is_rare = entries[row, trie.COST] == trie.AS_RARE
        penalty = model.weights.rare if is_rare else model.weights.unseen
        return _after_unseen_word(model, draft, penalty)
    return draft


@inline
def after_word(model: Model, draft: Draft, entry: int, choice: int) -> Draft:
    """Scores an entry's word, or an unknown one for NOTHING, and goes back to the trie's root.

    A grammar may have several ways to read the word, and `choice` counts through them.
    """
    draft = _with_word_scored(model, draft, entry, choice)
    if draft.node == NOTHING:
        return draft
    label = UNKNOWN_WORD
    end_symbol = phrase_trie.WORD_END
    if entry != NOTHING:
        row = u32(entry)
        label = entry
        pronunciation = as_float(model.words.entries[row, trie.PRONUNCIATION])
        draft = _with_bonus(draft, draft.hotword_state, pronunciation)
        end_symbol = i64(model.words.entries[row, trie.END_SYMBOL])
    draft = with_label(moved_to(draft, trie.ROOT, model.weights.word_score), label)
    return after_hotword_symbol(model, draft, end_symbol)


@inline
def after_sentence(model: Model, draft: Draft) -> Draft:
    """Scores </s>. Some models over tokens expect the delimiter before it, so the better way wins."""
    lm = model.lm
    if model.grammar.exists:
        weight = as_float(model.grammar.states[u32(draft.lm_state), grammar_walk.FINAL_WEIGHT])
        return _with_lm_score(model, draft, draft.lm_state, weight)
    if not lm.exists:
        return draft
    ended = _after_lm_word(model, draft, lm.end_label)
    if lm.pause_label == NOTHING:
        return ended
    paused = _after_lm_word(model, draft, lm.pause_label)
    paused = _after_lm_word(model, paused, lm.end_label)
    return paused if paused.lm_score > ended.lm_score else ended
