"""Score and align a few real utterances."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import gtnpy as gtn

DATA = Path(gtn.__file__).parent / "data"
BLANK, WORD_END, FRAME_SECONDS = "<pad>", "|", 0.02


def _word_spans(path: list[int], blank: int, word_end: int) -> Iterator[tuple[int, int]]:
    for between, frames in itertools.groupby(enumerate(path), lambda frame: frame[1] == word_end):
        letters = [frame for frame, token in frames if token != blank]
        if letters and not between:
            yield letters[0], letters[-1] + 1


def run() -> None:
    tokens = json.loads((DATA / "vocab.json").read_text("utf-8"))
    lines = [line.split() for line in (DATA / "transcripts.txt").read_text("utf-8").splitlines()]
    emissions = [gtn.emissions_graph(np.load(DATA / f"{name}.npy")) for name, *_ in lines]
    targets = [[tokens[c] for word in words for c in word + WORD_END] for _, *words in lines]

    losses = gtn.criterion.ctc_loss(emissions, targets, tokens[BLANK])
    gtn.backward(losses)
    graphs = [gtn.criterion.ctc_graph(target, tokens[BLANK]) for target in targets]
    paths = gtn.viterbi_path(gtn.intersect(emissions, graphs))

    for (name, *words), scores, loss, path in zip(lines, emissions, losses, paths, strict=True):
        norm = np.linalg.norm(scores.grad().weights_to_numpy())
        print(f"{name}: CTC loss {loss.item():.4f}, gradient norm {norm:.2f}")
        spans = _word_spans(path.labels_to_list(), tokens[BLANK], tokens[WORD_END])
        for word, (start, end) in zip(words, spans, strict=True):
            print(f"  {start * FRAME_SECONDS:5.2f} {end * FRAME_SECONDS:5.2f}  {word}")
