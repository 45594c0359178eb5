"""Score, align and decode a few real utterances."""

import argparse
from pathlib import Path

import numpy as np

import gtnpy as gtn
from gtnpy.formats.transcripts import read_transcripts
from gtnpy.speech import Decoder, Tokens, align

DATA = Path(gtn.__file__).parent / "data"
WORD_END = "|"
FRAME_SECONDS = 0.02


def run(options: argparse.Namespace) -> int:
    tokens = Tokens.load(DATA / "vocab.json")
    names = [path.stem for path in DATA.glob("*.npy")]
    texts = read_transcripts(str(DATA / "transcripts.txt"), names)
    emissions = [gtn.emissions_graph(np.load(DATA / f"{name}.npy")) for name in texts]
    targets = [
        [tokens.index(letter) for word in text.split() for letter in word + WORD_END]
        for text in texts.values()
    ]
    losses = gtn.criterion.ctc_loss(emissions, targets, tokens.blank)
    gtn.backward(losses)

    decoder = Decoder(tokens)
    for (name, text), scores, loss in zip(texts.items(), emissions, losses, strict=True):
        norm = np.linalg.norm(scores.grad().weights_to_numpy())
        print(f"{name}: CTC loss {loss.item():.4f}, gradient norm {norm:.2f}")
        print(f"  decoded: {decoder.decode(scores).text}")
        for word in align(scores, text, tokens).words:
            start = word.start * FRAME_SECONDS
            end = word.end * FRAME_SECONDS
            print(f"  {start:5.2f} {end:5.2f}  {word.text}")
    return 0
