"""Minimum-error training: lower the expected word errors of the decoder's own best sentences.

    python examples/minimum_error.py [MODEL.arpa]

The logits, made noisy, stand in for a network's parameters.
"""

import math
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import gtnpy as gtn
import gtnpy.torch as gt
from gtnpy.speech import Decoder, NgramLM

DATA = Path(gtn.__file__).parent / "data"
RIVALS = "A AT ATE AND BE BEAN FOR FORE HAD HIM IN IS MAID MEN METER NO ON SELF THE THEN WERE"


def expected_errors(decoder, log_probs, reference):
    """Gradients flow from the sentences' total scores, through the lattice, to `log_probs`."""
    lattice = decoder.lattice(gt.emissions_graphs(log_probs[None])[0])
    return gt.mwer_loss([lattice], [reference], words=decoder.words, n=8)


def tiny_model(words):
    """Every word is as likely as any other."""
    lines = [f"{-math.log10(len(words) + 1):.4f} {word}" for word in [*words, "</s>"]]
    header = ["\\data\\", f"ngram 1={len(lines) + 1}", "", "\\1-grams:", "-99 <s>"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tiny.arpa")
        path.write_text("\n".join([*header, *lines, "", "\\end\\", ""]), "utf-8")
        return NgramLM.load(path)


if __name__ == "__main__":
    torch.manual_seed(0)
    lines = (DATA / "transcripts.txt").read_text("utf-8").splitlines()
    texts = dict(line.split(" ", 1) for line in lines)
    words = sorted(set(" ".join([RIVALS, *texts.values()]).split()))
    lm = sys.argv[1] if len(sys.argv) > 1 else tiny_model(words)
    decoder = Decoder(DATA / "vocab.json", lm=lm, beam=12.0, closed=True)
    clean = [torch.from_numpy(np.load(DATA / f"{name}.npy")) for name in texts]
    logits = [(0.3 * each + torch.randn_like(each)).requires_grad_() for each in clean]
    optimiser = torch.optim.Adam(logits, lr=0.1)
    for step in range(16):
        errors = [
            expected_errors(decoder, each.log_softmax(1), text)
            for each, text in zip(logits, texts.values(), strict=True)
        ]
        loss = torch.stack(errors).sum()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if step % 5 == 0:
            print(f"step {step}: expected word errors {loss.item():.3f}")
