"""Word error rate against speed through a 20,000-word TLG, for `compose(beam=)` and kaldi-decoder.

Run `python -m benchmarks.pruned_graph`. Both decode the same graph on one thread, from an array of
scores to words.
"""

import functools
import itertools
import tempfile
from pathlib import Path
from typing import NamedTuple

import gtnpy as gtn
from benchmarks.decoders import decoding_graph, measure
from benchmarks.harness import Missing, peer, speech
from benchmarks.speech_sets import load_set
from gtnpy.speech import NgramLM, Tokens

TARGET = 2
# Pairs of beam and max_active, which both decoders are given.
SETTINGS = [*itertools.product((4, 5, 6, 7, 8, 10), (15, 25, 50, 100, 200)), (12, 200), (14, 500)]


class Point(NamedTuple):
    setting: str
    speed: float  # Frames a second.
    error_rate: float


def our_decoders(graph, words):
    def decode(beam, max_active, scores):
        lattice = gtn.compose(gtn.emissions_graph(scores), graph, beam=beam, max_active=max_active)
        labels = gtn.viterbi_path(lattice).olabels
        return " ".join(words[label] for label in labels[labels != gtn.epsilon].tolist())

    return [functools.partial(decode, *setting) for setting in SETTINGS]


def kaldi_decoders(graph, words):
    kaldi = peer("kaldi_decoder")
    kaldifst = peer("kaldifst")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "TLG")
        gtn.save_openfst(path, graph, label_offset=1)
        fst = kaldifst.StdVectorFst.read(str(path))

    def decode(decoder, scores, fst=fst):  # A decoder does not keep its graph alive.
        decoder.decode(kaldi.DecodableCtc(scores))
        labels = kaldifst.get_linear_symbol_sequence(decoder.get_best_path()[1])[2]
        return " ".join(words[label - 1] for label in labels)

    decoders = []
    for beam, most in SETTINGS:
        options = kaldi.FasterDecoderOptions(beam=beam, max_active=most, min_active=most // 5)
        decoders.append(functools.partial(decode, kaldi.FasterDecoder(fst, options)))
    return decoders


def fastest(points, error_rate):
    """Of the points with at most this error rate, or None."""
    good_enough = [point for point in points if point.error_rate <= error_rate]
    return max(good_enough, key=lambda point: point.speed, default=None)


def print_points(points):
    print("| Decoder | Setting | WER | Frames a second |\n|---|---|--:|--:|")
    for name, series in points.items():
        for setting, speed, error_rate in series:
            print(f"| {name} | {setting} | {error_rate:.2f} | {round(speed, -3):,.0f} |")


def print_ratios(ours, theirs):
    """A row for each of kaldi-decoder's settings that none of its others beats."""
    print("\n| WER | kaldi-decoder | gtnpy, with no more errors | Ratio | Target |")
    print("|--:|---|---|--:|--:|")
    for point in sorted(theirs, key=lambda point: -point.error_rate):
        if fastest(theirs, point.error_rate) != point:
            continue
        match = fastest(ours, point.error_rate)
        cells = f"none | | {TARGET} (missed)"
        if match is not None:
            ratio = match.speed / point.speed
            verdict = f"{TARGET} (missed)" if ratio < TARGET else TARGET
            cells = f"{match.setting} | {ratio:.2f} | {verdict}"
        print(f"| {point.error_rate:.2f} | {point.setting} | {cells} |")


def main():
    lm = NgramLM.load(speech("lm_20k.arpa.gz"))
    graph = decoding_graph(lm, Tokens.load(speech("vocab.json")))
    words = dict(lm.words)
    decoders = {"gtnpy": our_decoders(graph, words)}
    try:
        decoders["kaldi-decoder"] = kaldi_decoders(graph, words)
    except Missing as missing:
        print(f"kaldi-decoder is skipped: {missing}")

    everyone = [decode for series in decoders.values() for decode in series]
    measured = iter(measure(everyone, load_set("calls", "letters")))
    settings = [f"beam {beam}, {most} active" for beam, most in SETTINGS]
    points = {name: [Point(setting, *next(measured)) for setting in settings] for name in decoders}
    print_points(points)
    if "kaldi-decoder" in points:
        print_ratios(points["gtnpy"], points["kaldi-decoder"])


if __name__ == "__main__":
    main()
