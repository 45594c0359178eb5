"""How well `align` survives a faulty transcript. Run it as `python -m benchmarks.alignment`.

A set's utterances are joined into one recording. The text of an eighth of them is dropped, and a
sentence of the other set is added after every tenth. A word is in place if its start and its end are
both within 100 ms of where an exact alignment of its utterance alone puts them.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.harness import speech
from benchmarks.speech_sets import load_set
from gtnpy.speech import Tokens, align
from gtnpy.speech.text.words import split_words

SETS = {
    "books": ("books", "letters"),
    "calls, letters": ("calls", "letters"),
    "calls, pieces": ("calls", "pieces"),
}
MODELS = {"letters": ("vocab.json", 20), "pieces": ("pieces.txt", 80)}  # Tokens, and ms a frame.
SEPARATORS = {"spaces": " ", "line breaks": "\n", "full stops": ". "}
SEEDS = range(1, 11)  # The aligner's costs were chosen on other draws.


class Scores(NamedTuple):
    """Each is a percentage."""

    in_place: float  # Of the spoken words.
    marked: float  # Of the unspoken words.
    reported: float  # Of the words whose text was dropped, those inside `unmatched`.


class Recording:
    def __init__(self, name, kind):
        token_file, self.frame_ms = MODELS[kind]
        self.tokens = Tokens.load(speech(token_file))
        self.utterances = load_set(name, kind)
        self.unspoken = load_set("calls" if name == "books" else "books", "letters").texts
        self.emissions = np.concatenate(self.utterances.emissions)
        self.places = []  # For each utterance, its words' starts and ends in the whole.
        offset = 0
        for scores, text in zip(*self.utterances, strict=True):
            words = align(scores, text, self.tokens, exact=True).words
            self.places.append([(word.start + offset, word.end + offset) for word in words])
            offset += len(scores)

    def faulty_text(self, seed):
        """Its sentences, its words' places (None if unspoken), and those of the dropped words."""
        rng = np.random.default_rng(seed)
        count = len(self.places)
        dropped = rng.choice(count, count // 8, replace=False)
        first_added = rng.integers(10)
        sentences = []
        places = []
        for index, text in enumerate(self.utterances.texts):
            if index not in dropped:
                sentences.append(text)
                places += self.places[index]
            if index % 10 == first_added:
                sentences.append(self.unspoken[rng.integers(len(self.unspoken))])
                places += [None] * len(split_words(sentences[-1]))
        return sentences, places, [place for index in dropped for place in self.places[index]]

    def is_in_place(self, word, place):
        error = max(abs(word.start - place[0]), abs(word.end - place[1]))
        return word.spoken and error * self.frame_ms <= 100

    def scores(self, seed, separator, exact=False):
        sentences, places, dropped = self.faulty_text(seed)
        found = align(self.emissions, separator.join(sentences), self.tokens, exact=exact)
        pairs = list(zip(found.words, places, strict=True))
        in_place = [self.is_in_place(word, place) for word, place in pairs if place]
        marked = [not word.spoken for word, place in pairs if not place]
        reported = [
            any(each.start <= (start + end) / 2 <= each.end for each in found.unmatched)
            for start, end in dropped
        ]
        return Scores(*(100 * np.mean(each) for each in (in_place, marked, reported)))

    def moved_by_a_true_text(self):
        """How many words have another span than with `exact`, each utterance being aligned alone."""
        count = 0
        for scores, text in zip(*self.utterances, strict=True):
            default = align(scores, text, self.tokens).words
            exact = align(scores, text, self.tokens, exact=True).words
            count += sum(
                ours[:3] != theirs[:3] for ours, theirs in zip(default, exact, strict=True)
            )
        return count


def main():
    print("| Set | Text joined by | In place | Worst draw | Unspoken, marked | Dropped, reported |")
    print("|---|---|--:|--:|--:|--:|")
    notes = []
    for name, files in SETS.items():
        recording = Recording(*files)
        rows = {how: (separator, False) for how, separator in SEPARATORS.items()}
        rows["spaces, with `exact`"] = (" ", True)
        for how, options in rows.items():
            draws = np.array([recording.scores(seed, *options) for seed in SEEDS])
            mean = Scores(*draws.mean(axis=0))
            worst = Scores(*draws.min(axis=0))
            figures = mean.in_place, worst.in_place, mean.marked, mean.reported
            print(f"| {name} | {how} | {' | '.join(f'{each:.1f}%' for each in figures)} |")
        notes.append(
            f"- {name}: {recording.moved_by_a_true_text()} words move with the set's own text"
        )
    print("", *notes, sep="\n")


if __name__ == "__main__":
    main()
