"""Small emissions and language models for the decoder's tests."""

import io
import math

import numpy as np

from gtnpy.speech import NgramLM


def certain(tokens, frames, doubt=-20.0):
    """Each frame is a symbol, or "a/b" for two of which b is ahead by 0.5."""
    scores = np.full((len(frames), len(tokens)), doubt)
    for row, frame in zip(scores, frames, strict=True):
        if frame in tokens:
            row[tokens.index(frame)] = 0
        else:
            row[[tokens.index(symbol) for symbol in frame.split("/")]] = -0.5, 0
    return scores


def model(unigrams, bigrams=()):
    """From probabilities."""
    words = {"<s>": 1e-9, "</s>": 0.1, **unigrams}
    rows = [f"{math.log10(p)} {word} -0.2" for word, p in words.items()]
    pairs = [f"{math.log10(p)} {pair}" for pair, p in dict(bigrams).items()]
    header = ["\\data\\", f"ngram 1={len(rows)}", f"ngram 2={len(pairs)}"]
    lines = [*header, "\\1-grams:", *rows, "\\2-grams:", *pairs, "\\end\\"]
    return NgramLM.load(io.BytesIO("\n".join(lines).encode()))
