"""The decoder's word error rates: with its defaults, with hotwords and with a closed vocabulary.

Run `python -m benchmarks.decoding`.
"""

import itertools
import random

import numpy as np

from benchmarks.harness import alternate, speech
from benchmarks.speech_sets import load_set
from gtnpy.speech import Decoder, NgramLM, Tokens

SETS = {
    "`calls`, letters": ("calls", "letters", "vocab.json", "calls/corpus_3gram.arpa.gz"),
    "`calls`, pieces": ("calls", "pieces", "pieces.txt", "calls/corpus_3gram.arpa.gz"),
    "`books`, letters": ("books", "letters", "vocab.json", "lm_72k.arpa.gz"),
}
WEIGHTS = list(itertools.product((0.25, 0.35, 0.45, 0.6, 0.8), (-0.5, 0, 0.5, 1, 2)))
PHRASES = ["the hague", "bank of america", "in the united states"]
FOLDS, DRAWS = 5, 10


class Trial:
    def __init__(self, name, kind, tokens, lm):
        self.kind = kind
        self.utterances = load_set(name, kind)
        self.tokens = Tokens.load(speech(tokens))
        self.lm = NgramLM.load(speech(lm))
        self.decoder = Decoder(self.tokens, lm=self.lm)
        self.num_words = len(self.utterances.words())

    def texts(self, decoder=None, **options):
        decoder = decoder or self.decoder
        return [decoder.decode(scores, **options).text for scores in self.utterances.emissions]

    def rate(self, decoder=None, **options):
        return self.utterances.error_rate(self.texts(decoder, **options))

    def errors_by_weights(self):
        found = (self.texts(lm_weight=weight, word_score=score) for weight, score in WEIGHTS)
        return np.array([self.utterances.errors(texts) for texts in found])


def cross_validated(trials):
    """Each fifth is scored with the weights that are best on the rest of all sets of its kind."""
    errors = [trial.errors_by_weights() for trial in trials]
    totals = np.zeros(len(trials))
    for fold, (place, trial) in itertools.product(range(FOLDS), enumerate(trials)):
        held_out = np.arange(errors[place].shape[1]) % FOLDS == fold
        # Each set counts by its relative change, or the hardest would decide alone.
        rest = [each[:, ~held_out].sum(axis=1) for each in errors]
        kin = [
            r / r.min() for r, other in zip(rest, trials, strict=True) if other.kind == trial.kind
        ]
        totals[place] += errors[place][sum(kin).argmin(), held_out].sum()
    return [100 * total / trial.num_words for total, trial in zip(totals, trials, strict=True)]


def hotword_figures(trial, vocabulary):
    spoken = {word.lower() for word in trial.utterances.words()}
    unspoken = sorted(word for word in vocabulary - spoken if word.isalpha())
    base = trial.rate()

    def lost(words):
        return trial.rate(hotwords=dict.fromkeys(words, 10)) - base

    def lost_on_average(pool):
        return np.mean([lost(random.Random(seed).sample(pool, 200)) for seed in range(DRAWS)])

    many = Decoder(trial.tokens, lm=trial.lm, hotwords=random.Random(0).sample(unspoken, 10_000))
    plain, favouring = alternate(
        [lambda d=d: lambda: trial.texts(d) for d in (trial.decoder, many)]
    )
    unknown = [word for word in spoken if len(word) > 4 and word not in trial.lm]
    return {
        "Points lost to 200 unspoken hotwords of bonus 10": lost_on_average(unspoken),
        "The same, of six letters or more": lost_on_average([w for w in unspoken if len(w) > 5]),
        "Points lost to three unspoken phrases of bonus 10": lost(PHRASES),
        "Points gained by hotwords for spoken words that the model lacks": base
        - trial.rate(hotwords=unknown),
        "Time with 10,000 hotwords, against none": favouring / plain,
    }


def figures(trial, held_out_rate, vocabulary):
    closed = Decoder(trial.tokens, lm=trial.lm, closed=True)
    return {
        "WER with no model": trial.rate(Decoder(trial.tokens)),
        "WER with the defaults": trial.rate(),
        "WER with weights chosen by cross-validation": held_out_rate,
        "WER with a closed vocabulary": trial.rate(closed),
        "The same at beam 18": trial.rate(closed, beam=18),
        **hotword_figures(trial, vocabulary),
    }


def main():
    trials = [Trial(*files) for files in SETS.values()]
    vocabulary = trials[-1].lm.labels.keys()
    pairs = zip(trials, cross_validated(trials), strict=True)
    columns = [figures(trial, rate, vocabulary) for trial, rate in pairs]
    print(f"| | {' | '.join(SETS)} |\n|---|" + "--:|" * len(SETS))
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{column[name]:z.2f}' for column in columns)} |")


if __name__ == "__main__":
    main()
