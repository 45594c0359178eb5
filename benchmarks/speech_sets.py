"""The sets of real speech that error rates are measured on."""

from typing import NamedTuple

import numpy as np

from benchmarks.harness import speech
from gtnpy.speech import word_errors


class Utterances(NamedTuple):
    emissions: list[np.ndarray]
    texts: list[str]

    def errors(self, found):
        """For each utterance."""
        return np.array([word_errors(*pair) for pair in zip(self.texts, found, strict=True)])

    def words(self):
        return " ".join(self.texts).split()

    def error_rate(self, found):
        return 100 * self.errors(found).sum() / len(self.words())


def load_set(name, kind):
    """`name` is "books" or "calls", and `kind` is "letters" or "pieces"."""
    lines = speech(f"{name}/transcripts.txt").read_text().splitlines()
    texts = dict(line.split(" ", 1) for line in lines)
    with np.load(speech(f"{name}/{kind}.npz")) as archive:
        return Utterances([archive[key].astype(np.float32) for key in texts], list(texts.values()))
