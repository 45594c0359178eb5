"""Estimating, loading and tuning with n-gram models.

Run `python -m benchmarks.language_models`. LMPLZ names KenLM's program, to time it too.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gtnpy as gtn
from benchmarks.harness import alternate, speech
from benchmarks.processes import PEAK, run, ten_times_larger
from benchmarks.speech_sets import load_set
from gtnpy.speech import Decoder, ErrorCounts, NgramLM, Tokens, error_counts
from gtnpy.speech.lm.trie import Listing

BEST_WEIGHTS = {"letters": ("vocab.json", 1.1, 1.0), "pieces": ("pieces.txt", 0.3, -0.5)}

COMMAND = """
import os, time
began = time.time()
from gtnpy.cli import main
main(["lm", os.environ["TEXT"], "--order", "4", "--output", os.environ["OUTPUT"]])
print(f"{time.time() - began:.1f} s and {peak():.0f} MB")
"""

LOAD = """
import os, time
from gtnpy.speech import NgramLM
began = time.time()
lm = NgramLM.load(os.environ["MODEL"])
print(f"{sum(lm.counts):,} n-grams in {time.time() - began:.2f} s and {peak():.0f} MB")
"""


def sampled_sentences(lm, num_words, seed=0):
    """Walks through the model, which back off with the share that a history's n-grams leave over."""
    rng = np.random.default_rng(seed)
    trie = lm.trie
    words = Listing(trie).last_words
    totals = np.append(0, np.exp(np.where(words == lm.begin_label, -np.inf, trie.scores)).cumsum())
    names = np.array(list(lm.words.values()), object)
    states = np.full(10_000, lm.state_after(lm.begin_label))
    columns = []
    for _ in range(num_words * 11 // 10 // len(states)):
        entries = np.full(len(states), -1)
        while (walking := np.flatnonzero(entries < 0)).size:
            here = states[walking]
            drawn = totals.searchsorted(totals[trie.first_children[here]] + rng.random(len(here)))
            has_word = drawn <= trie.first_children[here + 1]
            entries[walking[has_word]] = drawn[has_word] - 1
            states[walking] = trie.suffixes[here]
        columns.append(words[entries])
        states = np.where(entries < len(trie.back_off_scores), entries, trie.suffixes[entries])
        states[columns[-1] == lm.end_label] = lm.state_after(lm.begin_label)
    labels = np.array(columns).T.ravel()
    labels = labels[labels != lm.unknown_label]
    end = np.flatnonzero(labels != lm.end_label)[:num_words][-1]
    text = " ".join(names[labels[: end + 1]])
    return [line for sentence in text.split("</s>") if (line := sentence.strip())]


def estimating(folder):
    text = folder / "text.txt"
    sentences = sampled_sentences(NgramLM.load(speech("lm_72k.arpa.gz")), 10_000_000)
    text.write_text("\n".join(sentences) + "\n")
    for name in ("4gram.arpa", "4gram.lm"):
        figures = run(PEAK + COMMAND, TEXT=str(text), OUTPUT=str(folder / name))
        print(f"- `gtnpy lm --order 4` on ten million words, to {name}: {figures}", flush=True)
    if not os.environ.get("LMPLZ"):
        print("- lmplz: skipped: LMPLZ is not set")
        return
    files = ["--text", text, "--arpa", folder / "theirs.arpa", "-T", folder]
    began = time.time()
    subprocess.run(
        [os.environ["LMPLZ"], "-o", "4", "-S", "2G", *files], check=True, capture_output=True
    )
    print(f"- lmplz, with 2 GB: {time.time() - began:.1f} s")


def loading(folder):
    arpa = ten_times_larger(folder)
    lm = NgramLM.load(arpa)
    lm.save(folder / "model.lm")
    print("- Loading gzipped ARPA:", run(PEAK + LOAD, MODEL=str(arpa)))
    print("- Loading the mapped format:", run(PEAK + LOAD, MODEL=str(folder / "model.lm")))
    print(
        f"- Its size: {(folder / 'model.lm').stat().st_size / sum(lm.counts):.1f} bytes an n-gram"
    )

    NgramLM.load(folder / "4gram.arpa").save(folder / "4gram.lm")
    models = [NgramLM.load(folder / name) for name in ("4gram.lm", "4gram.arpa")]
    emissions = load_set("calls", "letters").emissions
    decoders = [Decoder(speech("vocab.json"), lm=model) for model in models]
    mapped, read = alternate([lambda d=d: lambda: [*map(d.decode, emissions)] for d in decoders])
    print(f"- Decoding with the 4-gram mapped, against read: {mapped / read:.2f} times as long")


def error_rate(decoder, emissions, texts, **options):
    pairs = zip(texts, emissions, strict=True)
    counts = (error_counts(text, decoder.decode(scores, **options).text) for text, scores in pairs)
    return 100 * ErrorCounts.total(counts).rate


def tuning():
    """Each half of `calls` is scored with what the other half chose."""
    lm = NgramLM.load(speech("calls/corpus_3gram.arpa.gz"))
    print("| Model | WER with the defaults | Tuned | With the best weights | Time to tune on all |")
    print("|---|--:|--:|--:|--:|")
    for kind, (token_file, lm_weight, word_score) in BEST_WEIGHTS.items():
        emissions, texts = load_set("calls", kind)
        decoder = Decoder(Tokens.load(speech(token_file)), lm=lm)
        halves = [(emissions[:50], texts[:50]), (emissions[50:], texts[50:])]
        rates = []
        for development, test in (halves, halves[::-1]):
            tuned = decoder.tune(*development)
            best = error_rate(tuned, *test, lm_weight=lm_weight, word_score=word_score)
            rates.append([error_rate(decoder, *test), error_rate(tuned, *test), best])
        began = time.perf_counter()
        decoder.tune(emissions, texts)
        cells = [f"{first:.1f}, {second:.1f}" for first, second in zip(*rates, strict=True)]
        print(f"| {kind} | {' | '.join(cells)} | {time.perf_counter() - began:.1f} s |")


def main():
    print(f"On {gtn.get_num_threads()} threads", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        estimating(Path(folder))
        loading(Path(folder))
    tuning()


if __name__ == "__main__":
    main()
