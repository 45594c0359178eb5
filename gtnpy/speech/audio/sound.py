"""Sound files and arrays of samples, as blocks of one channel at a model's rate."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from gtnpy.core.arguments import ArgumentError, as_numbers
from gtnpy.core.constants import FLOAT32, Array
from gtnpy.core.extras import require
from gtnpy.formats.files import File, Stream, naming, read_stored, writing
from gtnpy.speech.audio.trailers import has_more_sound

SUFFIXES = (
    ".wav",
    ".flac",
    ".ogg",
    ".oga",
    ".opus",
    ".mp3",
    ".aif",
    ".aiff",
    ".au",
    ".sph",
    ".caf",
)
# Those that libsndfile cannot read count as sound too, so that they are named and not passed over.
OTHER_SUFFIXES = (".m4a", ".aac", ".mp4", ".webm", ".mkv", ".mov", ".wma", ".amr")
SOUND_MAGICS = (b"RIFF", b"fLaC", b"OggS", b"ID3", b"\xff\xfb", b"\xff\xf3")
LOWEST_RATE = 1000
HIGHEST_RATE = 1_000_000

_SAMPLES_A_BLOCK = 1 << 17
_MOST_CHANNELS = 64
_LARGEST_TRAILER = 1 << 26
_CANCELLED = 0.01  # The share of the channels' power under which their mean has lost the sound.


class Sound(NamedTuple):
    blocks: Iterable[Array]  # Of float32, as samples x channels.
    rate: float
    num_samples: int  # As the file's header has it, which for some formats is an estimate.


def is_sound_name(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES + OTHER_SUFFIXES


def _check_all_read(file: File, source: BinaryIO, seconds: float) -> None:
    """The library stops at the length that the first header gives, or that it has estimated."""
    if has_more_sound(source.read(_LARGEST_TRAILER)):
        raise ValueError(
            f"{file}: only the first {seconds:.1f} s can be read, as happens when files are joined or "
            "a header lacks the length; convert it with ffmpeg"
        )


def _blocks(file: File, source: BinaryIO, opened: Any) -> Iterator[Array]:
    # Otherwise soundfile seeks after each read, and an MP3's decoder forgets the frames before.
    opened.seekable = lambda: False
    num_samples = 0
    while num_samples < opened.frames:
        wanted = min(_SAMPLES_A_BLOCK, opened.frames - num_samples)
        block = opened.read(wanted, "float32", always_2d=True)
        if not len(block):
            break
        num_samples += len(block)
        yield block
    if opened.format in ("MP3", "OGG", "FLAC"):
        _check_all_read(file, source, num_samples / opened.samplerate)


@contextlib.contextmanager
def open_sound(file: File) -> Iterator[Sound]:
    soundfile = require("soundfile", "audio")
    with contextlib.ExitStack() as stack:
        source: BinaryIO
        if isinstance(file, Stream):  # The library must be able to seek.
            source = io.BytesIO(read_stored(file))
        else:
            with naming(file):
                source = stack.enter_context(open(file, "rb", buffering=0))
        try:
            handle = source if isinstance(file, Stream) else source.fileno()
            opened = stack.enter_context(soundfile.SoundFile(handle, closefd=False))
            if not LOWEST_RATE <= opened.samplerate <= HIGHEST_RATE:
                problem = f"its header says {opened.samplerate} samples a second"
                raise ValueError(f"{file}: {problem}, not from {LOWEST_RATE} to {HIGHEST_RATE}")
            yield Sound(_blocks(file, source, opened), opened.samplerate, opened.frames)
        except soundfile.LibsndfileError as error:
            problem = (
                f"this cannot be read as WAV, FLAC, Ogg or MP3 ({error.error_string.rstrip('.')})"
            )
            raise ValueError(f"{file}: {problem}; ffmpeg converts other formats") from None


def sound_of(samples: Any, rate: float) -> Sound:
    """The shorter of two axes is that of the channels. Integers are scaled as in a WAV file."""
    if hasattr(samples, "requires_grad"):
        samples = samples.detach().cpu()
        samples = samples.float() if samples.is_floating_point() else samples
    array = as_numbers(samples)
    if array.ndim == 1:
        array = array[:, None]
    elif array.ndim == 2 and 0 < len(array) < array.shape[1]:
        array = array.T
    if array.ndim != 2 or not 0 < array.shape[1] <= _MOST_CHANNELS:
        problem = (
            f"must be samples x up to {_MOST_CHANNELS} channels, not of shape {np.shape(samples)}"
        )
        raise ArgumentError(ValueError, problem)
    scale = 2.0 ** (1 - 8 * array.itemsize) if array.dtype.kind in "iu" else 1.0
    if array.dtype == np.int64:  # Python's integers tell nothing of their range.
        scale = 1 / max(np.abs(array).max(initial=0), 1)
    offset = 1.0 if array.dtype.kind == "u" else 0.0
    starts = range(0, len(array), _SAMPLES_A_BLOCK)
    blocks = ((array[at : at + _SAMPLES_A_BLOCK] * scale - offset).astype(FLOAT32) for at in starts)
    return Sound(blocks, rate, len(array))


def _mono(block: Array) -> Array:
    """The mean of the channels, or the first if they are in opposite phase and so cancel."""
    if not np.isfinite(block).all():
        raise ValueError("the sound has samples that are NaN or infinite")
    mean = block @ np.full(block.shape[1], 1 / block.shape[1], FLOAT32)
    first = block[:, 0]
    is_cancelled = np.square(mean).sum() * block.shape[1] ** 2 < _CANCELLED * np.square(first).sum()
    return first.copy() if is_cancelled else mean


def mono_at(sound: Sound, rate: int) -> Iterator[Array]:
    """One resampler takes all the blocks, so time does not drift."""
    resampler = None
    if sound.rate != rate:
        resampler = require("soxr", "audio").ResampleStream(sound.rate, rate, 1, dtype="float32")
    for block in sound.blocks:
        mono = _mono(block)
        yield mono if resampler is None else resampler.resample_chunk(mono)
    if resampler is not None:
        yield resampler.resample_chunk(np.zeros(0, FLOAT32), last=True)


class SampleQueue:
    """Takes stretches from blocks that come only once, and so holds no more than a stretch."""

    def __init__(self, blocks: Iterable[Array]) -> None:
        self._blocks = iter(blocks)
        self._held: list[Array] = []
        self._first = 0  # The number of the first sample that is held.
        self._end = 0

    def take(self, start: int, end: int) -> Array:
        """Fewer at the sound's end. No later call may start before this one."""
        while self._end < end and (block := next(self._blocks, None)) is not None:
            self._held.append(block)
            self._end += len(block)
            while len(self._held) > 1 and self._first + len(self._held[0]) <= start:
                self._first += len(self._held.pop(0))
        if not self._held:
            return np.zeros(0, FLOAT32)
        return np.concatenate(self._held)[start - self._first : end - self._first]


def write_clips(file: File, clips: Iterable[tuple[str, float, float]]) -> None:
    """Writes 16-bit WAV files at the sound's own rate, from their names and times in rising order."""
    soundfile = require("soundfile", "audio")
    with open_sound(file) as sound:
        queue = SampleQueue(sound.blocks)  # Seeking is not exact in every format.
        for name, start, end in clips:
            samples = queue.take(round(start * sound.rate), round(end * sound.rate))
            content = io.BytesIO()
            soundfile.write(content, samples.clip(-1, 1), sound.rate, "PCM_16", format="WAV")
            with writing(name) as clip:
                clip.write(content.getbuffer())
