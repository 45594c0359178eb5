"""Estimates that rank a hypothesis in the middle of a word or a hotword. None enters a score."""

from gtnpy.jit.decorators import inline, u32
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.speech.decoding import phrase_trie
from gtnpy.speech.decoding.model import Model
from gtnpy.speech.decoding.trie import as_float
from gtnpy.speech.decoding.word_trie import BEST_UNIGRAM, DEPTH, FIRST_ENTRY, UNKNOWN

_MIN_UNIGRAM = -1e4  # In place of -inf, which an `lm_weight` of 0 would turn into NaN.


@inline
def look_ahead(model: Model, node: int) -> float:
    """Unigram look-ahead, so that a word in progress competes fairly with finished ones."""
    weights = model.weights
    if node <= UNKNOWN:  # Between words nothing is due, and an unknown word pays as it goes.
        return weights.word_score if node == UNKNOWN else 0.0
    unigram = max(as_float(model.words.nodes[u32(node), BEST_UNIGRAM]), _MIN_UNIGRAM)
    return weights.word_score + max(weights.lm_weight * unigram, weights.unknown_word)


@inline
def best_beginning(model: Model, token: int) -> float:
    """The most that a word's first token can add to a priority, apart from hotwords."""
    weights = model.weights
    node = model.words.first_nodes[u32(token)]
    if node == NOTHING:
        return max(weights.word_score, 0.0)
    if node == UNKNOWN:
        return weights.word_score + weights.unknown_word + weights.unknown_symbol
    return look_ahead(model, node)


@inline
def credit(model: Model, hotword_state: int) -> float:
    """The share that a partly matched hotword holds of what it would earn."""
    values = model.phrases.values
    refund = model.weights.lm_weight * values[u32(hotword_state), phrase_trie.REFUND_SHARE]
    return values[u32(hotword_state), phrase_trie.BONUS_SHARE] + refund


@inline
def doubt(model: Model, node: int) -> float:
    """How far a word's beginning would fall if it turned out to be that of an unknown word.

    One that has stalled, by passing over a likely token, may be waiting for letters that never
    come. Without doubt, it would prune the unknown word that was said, and swallow all the rest.
    """
    words = model.words
    if node <= UNKNOWN or not words.is_open or words.nodes[u32(node), FIRST_ENTRY] != NOTHING:
        return 0.0
    weights = model.weights
    as_unknown = weights.unknown_word + weights.unknown_symbol * words.nodes[u32(node), DEPTH]
    return max(look_ahead(model, node) - weights.word_score - as_unknown, 0.0)
