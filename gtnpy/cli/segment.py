"""Cut long recordings by their sentences, to make a training corpus."""

import argparse
import collections
import json
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any, NamedTuple

from gtnpy.cli import outputs, speech_inputs, texts
from gtnpy.cli.hearing import Hearing, sound_file
from gtnpy.cli.jobs import Segmenting
from gtnpy.cli.journal import Journal
from gtnpy.cli.progress import work_through
from gtnpy.cli.streams import STANDARD
from gtnpy.cli.utterances import Utterance
from gtnpy.speech import Segment
from gtnpy.speech.audio.sound import write_clips
from gtnpy.speech.writers import as_field

# This keeps read speech whose text is true, and drops most sentences with two wrong words in a row.
MIN_SCORE = 0.04
_LISTS = ("segments", "text", "utt2spk", "spk2utt", "wav.scp", "manifest.jsonl", "rejected.jsonl")
_FEWEST_DIGITS = 4
_CLIP = re.compile(rf"(?P<recording>.+)-\d{{{_FEWEST_DIGITS},}}\.wav")


def _score(text: str) -> float:
    if not 0 <= float(text) <= 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to 1, not {text}")
    return float(text)


def _clips_folder(options: argparse.Namespace) -> str:
    return os.path.abspath(os.path.join(options.output, "clips"))


def _earlier_clips(options: argparse.Namespace) -> dict[str, set[str]]:
    """The files that a run with --clips replaces or removes, by recording."""
    found = collections.defaultdict(set)
    folder = _clips_folder(options)
    if options.clips and os.path.isdir(folder):
        for name in os.listdir(folder):
            if clip := _CLIP.fullmatch(name):
                found[clip["recording"]].add(os.path.join(folder, name))
    return found


def add_arguments(parser: argparse.ArgumentParser) -> None:
    speech_inputs.add_arguments(parser)
    texts.add_arguments(parser, "--text", "the text, by default in a file beside each input")
    add = parser.add_argument
    add(
        "--output",
        required=True,
        metavar="DIR",
        help="the folder for the lists; - prints the manifest",
    )
    add("--lines", action="store_true", help="each line of the text is one segment")
    add(
        "--min-score",
        type=_score,
        default=MIN_SCORE,
        metavar="X",
        help=f"leave out segments that score less, from 0 to 1 (default: {MIN_SCORE})",
    )
    add("--clips", action="store_true", help="also write each segment's sound, as DIR/clips/ID.wav")


class _Cut(NamedTuple):
    """A segment, in seconds."""

    id: str
    recording: str
    start: float
    end: float
    score: float
    spoken: bool
    text: str


def _cuts(utterance: Utterance, segments: list[Segment], frame_seconds: float) -> list[_Cut]:
    """A sentence keeps its number whether or not others are left out."""
    digits = max(len(str(len(segments))), _FEWEST_DIGITS)
    return [
        _Cut(
            f"{as_field(utterance.file_stem)}-{number:0{digits}}",
            utterance.id,
            round(each.start * frame_seconds, 3),
            round(each.end * frame_seconds, 3),
            round(each.score, 4),
            each.spoken,
            each.text,
        )
        for number, each in enumerate(segments, 1)
    ]


def _by_speaker(cuts: list[_Cut]) -> dict[str, list[str]]:
    """Each recording is a speaker, unless those would sort unlike the ids, which Kaldi forbids."""
    names = [cut.recording for cut in cuts]
    if names != sorted(names):
        names = [cut.id for cut in cuts]
    speakers = collections.defaultdict(list)
    for name, cut in zip(names, cuts, strict=True):
        speakers[name].append(cut.id)
    return speakers


def _for_kaldi(name: str) -> str:
    """Kaldi reads only WAV, or the output of a command."""
    if name.lower().endswith(".wav"):
        return name
    return f"ffmpeg -nostdin -v error -i {shlex.quote(name)} -f wav - |"


def _refuse_other_corpus(options: argparse.Namespace, corpus: list[Utterance]) -> None:
    """The lists are written whole, so they would lose the recordings of another run."""
    earlier = Path(options.output, "segments")
    if options.output == STANDARD or not earlier.is_file():
        return
    rows = (line.split() for line in earlier.read_text("utf-8", "replace").splitlines())
    others = {row[1] for row in rows if len(row) > 1} - {each.id for each in corpus}
    if others:
        raise ValueError(
            f"{earlier} lists other recordings, such as {min(others)}; give them all in one "
            "command, or name another output"
        )


class _Corpus:
    """The files that come of the cuts."""

    def __init__(self, options: argparse.Namespace, hearing: Hearing) -> None:
        self.options = options
        self.hearing = hearing

    def is_kept(self, cut: _Cut) -> bool:
        return cut.spoken and cut.score >= self.options.min_score

    def _clip_name(self, cut: _Cut) -> str:
        return os.path.join(_clips_folder(self.options), f"{cut.id}.wav")

    def write_clips(self, utterance: Utterance, cuts: list[_Cut]) -> list[str]:
        if not self.options.clips:
            return []
        clips = [(self._clip_name(cut), cut.start, cut.end) for cut in cuts if self.is_kept(cut)]
        os.makedirs(_clips_folder(self.options), exist_ok=True)
        write_clips(sound_file(utterance), clips)
        return [name for name, _, _ in clips]

    def _sound_name(self, utterance: Utterance) -> str | None:
        has_file = self.hearing.is_sound(utterance) and utterance.data is None
        has_file &= "\n" not in str(utterance.path)  # A list has no way to hold that.
        return os.path.abspath(utterance.path) if has_file else None

    def _json_line(self, utterance: Utterance, cut: _Cut) -> str:
        """With the fields of NeMo's manifests."""
        row: dict[str, Any] = cut._asdict() | {"duration": round(cut.end - cut.start, 3)}
        if self.options.clips and self.is_kept(cut):
            row["audio_filepath"] = self._clip_name(cut)
        elif name := self._sound_name(utterance):
            row |= {"audio_filepath": name, "offset": cut.start}
        return json.dumps(row, ensure_ascii=False)

    def lists(self, results: list[tuple[Utterance, _Cut]]) -> dict[str, list[str]]:
        """The lines of each of _LISTS. Kaldi needs them sorted."""
        results = sorted(results, key=lambda result: result[1].id)
        kept = [(utterance, cut) for utterance, cut in results if self.is_kept(cut)]
        sounds = {utterance.id: self._sound_name(utterance) for utterance, _ in kept}
        speakers = _by_speaker([cut for _, cut in kept])
        return {
            "segments": [
                f"{cut.id} {cut.recording} {cut.start:.3f} {cut.end:.3f}" for _, cut in kept
            ],
            "text": [f"{cut.id} {cut.text}" for _, cut in kept],
            "utt2spk": [f"{key} {name}" for name, keys in speakers.items() for key in keys],
            "spk2utt": [f"{name} {' '.join(keys)}" for name, keys in speakers.items()],
            "wav.scp": [
                f"{key} {_for_kaldi(name)}" for key, name in sorted(sounds.items()) if name
            ],
            "manifest.jsonl": [self._json_line(*result) for result in kept],
            "rejected.jsonl": [
                self._json_line(*each) for each in results if not self.is_kept(each[1])
            ],
        }

    def check_lists(self, corpus: list[Utterance], journal: Journal) -> None:
        """Before any listening. Without sound files, wav.scp is left for the user to supply."""
        for name in _LISTS:
            if name != "wav.scp" or any(map(self._sound_name, corpus)):
                journal.check_replaceable(os.path.join(self.options.output, name))

    def write_lists(self, results: list[tuple[Utterance, _Cut]], journal: Journal) -> None:
        for name, lines in self.lists(results).items():
            text = "".join(line + "\n" for line in lines)
            if self.options.output == STANDARD and name == "manifest.jsonl":
                outputs.write_text(STANDARD, text)
            elif self.options.output != STANDARD and (lines or name != "wav.scp"):
                journal.write(os.path.join(self.options.output, name), text)

    def summary(self, cuts: list[_Cut]) -> str:
        kept = list(filter(self.is_kept, cuts))
        minutes = sum(cut.end - cut.start for cut in kept) / 60
        num_unspoken = sum(not cut.spoken for cut in cuts)
        num_low = len(cuts) - len(kept) - num_unspoken
        return (
            f"kept {len(kept)} of {len(cuts)} sentences ({minutes:.1f} minutes): {num_unspoken} not "
            f"spoken, {num_low} under --min-score {self.options.min_score:g}"
        )


def run(options: argparse.Namespace) -> int:
    if options.clips and (options.model is None or options.output == STANDARD):
        raise ValueError("--clips needs sound files, a --model and an --output folder")
    corpus = speech_inputs.find_corpus(options)
    names = [os.path.join(options.output, name) for name in _LISTS]
    names = [STANDARD] if options.output == STANDARD else names
    _refuse_other_corpus(options, corpus)
    earlier_clips = _earlier_clips(options)
    names += [name for each in corpus for name in earlier_clips[as_field(each.file_stem)]]
    speech_inputs.protect_inputs(options, corpus, [options.text], names)
    corpus, text_files = texts.with_texts(corpus, options.text, options.plain)
    speech_inputs.protect_inputs(options, [], text_files, names)
    hearing = speech_inputs.load_hearing(options)
    lexicon = speech_inputs.load_lexicon(options, hearing.tokens)
    job = Segmenting(hearing, lexicon, speech_inputs.language_of_text(options), options.lines)
    outputs.make_folder(options)
    # Without clips, another threshold needs no more listening.
    ignored = () if options.clips else ("min_score",)
    journal = Journal(options, speech_inputs.model_files(options), ignored, lasts=True)
    files = _Corpus(options, hearing)
    files.check_lists(corpus, journal)

    def show(utterance: Utterance, segments: list[Segment]) -> None:
        cuts = _cuts(utterance, segments, hearing.frame_seconds)
        clips = files.write_clips(utterance, cuts)
        for stale in earlier_clips[as_field(utterance.file_stem)].difference(clips):
            os.remove(stale)
        journal.record(utterance, clips, cuts)

    status = work_through(job, journal.remaining(corpus), options.scheduler, show)
    results = [(each, _Cut(*cut)) for each in corpus for cut in journal.results.get(each.id, ())]
    if results:
        files.write_lists(results, journal)
        print(files.summary([cut for _, cut in results]), file=sys.stderr)
    return status
