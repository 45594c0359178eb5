"""Aligning and segmenting long recordings with imperfect texts.

Run `python -m benchmarks.long_recordings`. Add `sound` for the figures that need an acoustic model.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.alignment import SEEDS, SETS, Recording
from benchmarks.harness import Missing, peer, speech
from benchmarks.processes import PEAK, run
from gtnpy.cli.segment import MIN_SCORE
from gtnpy.speech import AcousticModel, align, segment
from gtnpy.speech.alignment import aligner, band_search
from gtnpy.speech.text.words import split_words

MODEL = "facebook/wav2vec2-base-960h"
REPEATS_AN_HOUR = 5.3  # Of `books`.
CTC_SEGMENTATION_MIN_SCORE = -2.0

TEN_HOURS = """
import time
from benchmarks.long_recordings import Recording, align, repeated
recording = Recording("books", "letters")
align(recording.emissions, " ".join(recording.utterances.texts), recording.tokens)
emissions, text = repeated(recording, 10)
began = time.time()
found = align(emissions, text, recording.tokens)
print(f"{len(found.words):,} words in {time.time() - began:.1f} s and {peak():.0f} MB")
"""

TIMED_COMMAND = """
import sys, time
began = time.perf_counter()
from gtnpy.cli import main
from gtnpy.speech import AcousticModel
spent = {"__init__": 0, "_listen": 0}
def timed(name, method):
    def call(*arguments, **options):
        start = time.perf_counter()
        result = method(*arguments, **options)
        spent[name] += time.perf_counter() - start
        return result
    return call
for name in spent:
    setattr(AcousticModel, name, timed(name, getattr(AcousticModel, name)))
main(sys.argv[1:])
whole = time.perf_counter() - began
loading, listening = spent.values()
print(f"{whole:.0f} s, of which loading torch and the model takes {loading / whole:.1%}, "
      f"and all else but the model {1 - (loading + listening) / whole:.1%}")
"""


def repeated(recording, hours):
    """The recording over and over, with other faults in its text each time."""
    count = round(hours * REPEATS_AN_HOUR)
    texts = [" ".join(recording.faulty_text(seed)[0]) for seed in range(count)]
    return np.tile(recording.emissions, (count, 1)), " ".join(texts)


def share_alike(first, second):
    return np.mean([ours[:3] == theirs[:3] for ours, theirs in zip(first, second, strict=True)])


def against_full_searches(recording):
    """With no anchors and a band as wide as the text, and on a true text with `exact`."""
    emissions, text = repeated(recording, 1)
    found = align(emissions, text, recording.tokens).words
    with (
        mock.patch.object(aligner, "sections", lambda *_: [None]),
        mock.patch.object(band_search, "_FIRST_REACH", len(found)),
        mock.patch.object(band_search.math, "isqrt", lambda _: 256),
    ):
        imperfect = share_alike(found, align(emissions, text, recording.tokens).words)
    text = " ".join(recording.utterances.texts * round(REPEATS_AN_HOUR))
    both = [align(emissions, text, recording.tokens, exact=exact).words for exact in (False, True)]
    return f"{imperfect:.2%} with an imperfect text, and {share_alike(*both):.2%} with a true one"


def with_gtnpy(recording, sentences):
    found = segment(recording.emissions, sentences, recording.tokens)
    return [(each.start, each.end) if each.score >= MIN_SCORE else None for each in found]


def with_ctc_segmentation(recording, sentences):
    library = peer("ctc_segmentation")
    config = library.CtcSegmentationParameters(char_list=list(recording.tokens), index_duration=1)
    labels = [np.array([*map(recording.tokens.index, s.replace(" ", "|"))]) for s in sentences]
    truth, starts = library.prepare_token_list(config, labels)
    timings, scores, _ = library.ctc_segmentation(config, recording.emissions, truth)
    found = library.determine_utterance_segments(config, starts, scores, timings, sentences)
    return [(a, b) if score >= CTC_SEGMENTATION_MIN_SCORE else None for a, b, score in found]


def is_right(span, places, all_places, slack):
    """An unspoken sentence is left out. Any other has all of its words, and none of another's."""
    if places[0] is None or span is None:
        return places[0] is None and span is None
    has_own = span[0] <= places[0][0] + slack and span[1] >= places[-1][1] - slack
    others = (place for place in all_places if not places[0] <= place <= places[-1])
    return has_own and not any(a < span[1] - slack and b > span[0] + slack for a, b in others)


def segmenting(recording, method):
    """The sentences in 100 that are misplaced or misjudged, and the seconds for one recording."""
    all_places = list(itertools.chain.from_iterable(recording.places))
    verdicts = []
    times = []
    for seed in SEEDS:
        sentences, places, _ = recording.faulty_text(seed)
        began = time.perf_counter()
        spans = method(recording, sentences)
        times.append(time.perf_counter() - began)
        remaining = iter(places)
        for sentence, span in zip(sentences, spans, strict=True):
            own = list(itertools.islice(remaining, len(split_words(sentence))))
            verdicts.append(is_right(span, own, all_places, 100 / recording.frame_ms))
    return f"{100 - 100 * np.mean(verdicts):.1f} wrong in 100, {np.median(times):.2f} s"


def joined_sound(folder, repeats):
    """Writes `books` end to end as 44.1 kHz stereo. Returns each recording's file, text and start."""
    soundfile = peer("soundfile")
    lines = speech("books/transcripts.txt").read_text().splitlines()
    texts = dict(line.split(" ", 1) for line in lines)
    files = sorted(speech("books/audio").iterdir()) * repeats
    parts = [soundfile.read(file, dtype="float32")[0] for file in files]
    whole = peer("soxr").resample(np.concatenate(parts), 16_000, 44_100)
    soundfile.write(folder / "talk.flac", np.stack([0.9 * whole, 0.6 * whole], axis=1), 44_100)
    (folder / "talk.txt").write_text("\n".join(texts[file.stem] for file in files))
    starts = np.cumsum([0, *map(len, parts)]) / 16_000
    return [(file, texts[file.stem], at) for file, at in zip(files, starts, strict=False)]


def ten_minutes_of_sound():
    model = AcousticModel(MODEL)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        parts = joined_sound(folder, repeats=5)
        options = ["--model", MODEL, "--format", "json", "--output", name]
        command = [sys.executable, "-c", TIMED_COMMAND, "align", folder / "talk.flac", *options]
        timing = subprocess.check_output(command, text=True).strip()
        found = json.loads((folder / "talk.json").read_text())
    alone = {file: align(model(file), text, model.tokens).words for file, text, _ in parts[:20]}
    edges = [(at, word.start, word.end) for file, _, at in parts for word in alone[file]]
    expected = np.array([(at + a * 0.02, at + b * 0.02) for at, a, b in edges])
    errors = np.abs([(word["start"], word["end"]) for word in found["words"]] - expected).max(
        axis=1
    )
    fifths = [f"{np.mean(part <= 0.1):.1%}" for part in np.array_split(errors, 5)]
    print(f"- The command on {found['duration'] / 60:.1f} minutes of sound: {timing}")
    print(f"- Words within 100 ms of their own recording's, in each fifth: {', '.join(fifths)}")


def main():
    if sys.argv[1:] == ["sound"]:
        ten_minutes_of_sound()
        return
    print("- Ten hours:", run(PEAK + TEN_HOURS), flush=True)
    for name, files in SETS.items():
        print(f"- `segment`, {name}:", segmenting(Recording(*files), with_gtnpy), flush=True)
    books = Recording("books", "letters")
    try:
        print("- ctc-segmentation, books:", segmenting(books, with_ctc_segmentation), flush=True)
    except Missing as missing:
        print("- ctc-segmentation: skipped:", missing)
    print("- Spans that a full search of an hour shares:", against_full_searches(books))


if __name__ == "__main__":
    main()
