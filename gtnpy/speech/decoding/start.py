"""Setting up the decoder's beam search."""

import functools

import numpy as np

from gtnpy.core.constants import FLOAT32, INT32
from gtnpy.ops.beam.interface import NOTHING, State
from gtnpy.ops.beam.memory import HYPOTHESIS, Options
from gtnpy.ops.beam.search import Search
from gtnpy.speech.decoding.model import LanguageModel, Model
from gtnpy.speech.decoding.moves import search_words
from gtnpy.speech.decoding.phrase_trie import WORD_START
from gtnpy.speech.decoding.token_model import TokenModel
from gtnpy.speech.decoding.token_roles import TOKEN_SHIFT
from gtnpy.speech.decoding.word_trie import ROOT
from gtnpy.speech.lm.ngram import NgramLM


def lm_arrays(lm: NgramLM | None, token_lm: TokenModel | None) -> LanguageModel:
    if lm is None:
        return LanguageModel(
            exists=False,
            trie=(np.zeros(0, INT32), np.zeros(0, FLOAT32)) * 2,
            start_state=0,
            state_after_unknown=0,
            end_label=0,
            is_over_tokens=False,
            pause_label=NOTHING,
        )
    return LanguageModel(
        exists=True,
        trie=tuple(lm.trie),
        start_state=lm.state_after(lm.begin_label),
        state_after_unknown=lm.state_after(lm.unknown_label),
        end_label=lm.end_label,
        is_over_tokens=token_lm is not None,
        pause_label=NOTHING if token_lm is None else token_lm.pause_label,
    )


def start_search(model: Model, options: Options) -> Search:
    """A search whose one hypothesis stands between words, as if after a blank."""
    blank = model.tokens.blank
    state = State(model.lm.start_state, ROOT, blank << TOKEN_SHIFT, WORD_START)
    start = np.array([(*state, blank, NOTHING, NOTHING, NOTHING)], HYPOTHESIS)
    model_fields = tuple(map(tuple, model))
    return Search(functools.partial(search_words, model_fields), start, options)
