"""Setting up the decoder's beam search."""

import functools

import numpy as np

from gtnpy.core.constants import INT32
from gtnpy.ops.beam.interface import NOTHING
from gtnpy.ops.beam.memory import HYPOTHESIS, Options
from gtnpy.ops.beam.search import Search
from gtnpy.speech.decoding.model import LanguageModel, Model
from gtnpy.speech.decoding.moves import search_words
from gtnpy.speech.decoding.phrase_trie import WORD_START
from gtnpy.speech.decoding.token_model import TokenModel
from gtnpy.speech.decoding.token_roles import TOKEN_SHIFT
from gtnpy.speech.decoding.word_trie import ROOT
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.lm.ngram_kernels import FIRST_UNIGRAM, LINK_COLUMNS, NEXT_STATE, SCORE_COLUMNS


def lm_arrays(lm: NgramLM | None, token_lm: TokenModel | None) -> LanguageModel:
    if lm is None:
        return LanguageModel(
            exists=False,
            links=np.zeros((0, LINK_COLUMNS), INT32),
            scores=np.zeros((0, SCORE_COLUMNS), np.float32),
            start_state=0,
            state_after_unknown=0,
            end_label=0,
            is_over_tokens=False,
            pause_label=NOTHING,
        )
    return LanguageModel(
        exists=True,
        links=lm.links,
        scores=lm.scores,
        start_state=lm.start_state,
        state_after_unknown=int(lm.links[FIRST_UNIGRAM + lm.unknown_label, NEXT_STATE]),
        end_label=lm.end_label,
        is_over_tokens=token_lm is not None,
        pause_label=NOTHING if token_lm is None else token_lm.pause_label,
    )


def start_search(model: Model, options: Options) -> Search:
    """A search whose one hypothesis stands between words, as if after a blank."""
    blank = model.tokens.blank
    start = np.zeros(1, HYPOTHESIS)
    start["lm_state"] = model.lm.start_state
    start["node"] = ROOT
    start["last_token"] = blank << TOKEN_SHIFT
    start["hotword_state"] = WORD_START
    start["token"] = blank
    start["label"] = NOTHING
    start["history"] = NOTHING
    model_fields = tuple(map(tuple, model))
    return Search(functools.partial(search_words, model_fields), start, options)
