"""Cutting a long recording and its text into sections that can be aligned apart.

An *anchor* is a boundary between two words where the greedy path spells just what the text does, for
some letters on each side. The longest chain of such matches that runs forward in both is kept, and a
cut is made only where the neighbours in that chain agree. Each section is then searched as a whole
recording would be, so time and memory grow with the length alone, and a doubtful passage costs only
its own section a wider search.
"""

import bisect
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gtnpy.core.constants import INT32, Array
from gtnpy.speech.alignment.anchor_kernels import longest_rising
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.text.letters import caseless, is_all_punctuation
from gtnpy.speech.text.spelling import Stretch
from gtnpy.speech.text.tokens import Tokens

_REACH = 10  # The letters that must match on each side of an anchor.
_NEIGHBOURS = 3  # The matches on each side of a cut that must agree with it.
_NEAREST_REPEAT = 120  # In words. A phrase that recurs sooner is no anchor.
_MOST_MATCHES = 4_000_000  # Phrases that recur too often for this are not used.
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_UNSPELT = "\0"

# A section is longer than these only if it has no anchor in it.
_SECTION_FRAMES = 6000
_SECTION_WORDS = 600


class Section(NamedTuple):
    frames: range
    stretches: range


class _Boundaries(NamedTuple):
    """The word boundaries of the speech or of the text that have enough letters on both sides."""

    numbers: Array  # Of the spike or the stretch that follows each.
    offsets: Array  # In letters.
    hashes: Array  # Of the letters round each.

    @staticmethod
    def of(parts: Sequence[str], begins_word: Array) -> "_Boundaries":
        letters = np.frombuffer("".join(parts).encode("utf-32-le", "surrogatepass"), "<u4")
        lengths = np.fromiter(map(len, parts), np.int64, len(parts))
        offsets = lengths.cumsum() - lengths
        numbers = np.flatnonzero(
            begins_word & (offsets >= _REACH) & (offsets <= len(letters) - _REACH)
        )
        offsets = offsets[numbers]
        hashes = np.zeros(len(numbers), np.uint64)
        for step in range(-_REACH, _REACH):
            hashes = hashes * _HASH_MULTIPLIER + letters[offsets + step]
        return _Boundaries(numbers, offsets, hashes)


def _letters_by_token(tokens: Tokens) -> list[str]:
    return ["" if is_all_punctuation(text) else caseless(text.strip()) for text in tokens.texts]


def _speech_boundaries(greedy: GreedyPath, letters: list[str]) -> _Boundaries:
    spikes = greedy.spikes
    parts = [letters[token] for token in greedy.best_tokens[spikes.starts].tolist()]
    return _Boundaries.of(parts, spikes.begins_word)


def _text_boundaries(stretches: Sequence[Stretch], letters: list[str]) -> _Boundaries:
    by_spelling: dict[int, str] = {}  # A word's stretches share their spellings.
    parts = []
    for stretch in stretches:
        if stretch.wildcard:
            parts.append(_UNSPELT)
            continue
        spelling = stretch.spellings[0]
        if id(spelling) not in by_spelling:
            by_spelling[id(spelling)] = "".join([letters[token] for token in spelling.shortest()])
        parts.append(by_spelling[id(spelling)])
    return _without_repeats(_Boundaries.of(parts, np.ones(len(parts), bool)))


def _without_repeats(text: _Boundaries) -> _Boundaries:
    """In a chant or a drill, the copies of a phrase are too close for any match to tell apart."""
    order = text.hashes.argsort(kind="stable")
    is_same = text.hashes[order[1:]] == text.hashes[order[:-1]]
    recurs = is_same & (np.diff(text.numbers[order]) < _NEAREST_REPEAT)
    is_kept = np.ones(len(order), bool)
    is_kept[order[1:][recurs]] = False
    is_kept[order[:-1][recurs]] = False
    return _Boundaries(*(array[is_kept] for array in text))


def _matches(speech: Array, text: Array) -> tuple[Array, Array]:
    """The pairs of places with equal hashes, by rising place in the speech and falling in the text."""
    order = text.argsort(kind="stable").astype(INT32)
    firsts = text[order].searchsorted(speech)
    counts = text[order].searchsorted(speech, "right") - firsts
    # All the places of a phrase are kept or dropped together, the rarest phrases first.
    by_rarity = np.lexsort((firsts, counts))
    is_affordable = counts[by_rarity].cumsum() <= _MOST_MATCHES
    dropped = by_rarity[~is_affordable]
    counts[np.isin(firsts, firsts[dropped])] = 0
    in_speech = np.arange(len(speech), dtype=INT32).repeat(counts)
    ranks = (firsts + counts.cumsum() - 1).repeat(counts) - np.arange(len(in_speech))
    return in_speech, order[ranks]


def _agree(speech_step: Any, text_step: Any) -> Any:
    """Whether two matches lie about as many letters apart in the text as in the speech."""
    return abs(speech_step - text_step) <= 0.25 * np.minimum(speech_step, text_step) + 3


def _without_slips(speech: _Boundaries, text: _Boundaries, chain: Array) -> Array:
    """Where a long passage recurs, a chain that jumps to another copy of it can be just as long.

    So a link that disagrees with the one before moves to a copy that agrees, if there is one. The
    chain has a row of places in the speech, and a row of places in the text.
    """
    speech_offsets = speech.offsets.tolist()
    text_offsets = text.offsets.tolist()
    links = []
    speech_at = text_at = 0
    for in_speech, in_text in chain.T.tolist():
        step = speech_offsets[in_speech] - speech_at
        if not _agree(step, text_offsets[in_text] - text_at):
            first = bisect.bisect(text_offsets, text_at)
            end = bisect.bisect(text_offsets, text_at + 2 * step)
            copies = first + np.flatnonzero(text.hashes[first:end] == text.hashes[in_text])
            copies = copies[_agree(step, text.offsets[copies] - text_at)]
            in_text = copies[0] if len(copies) == 1 else in_text
        if text_offsets[in_text] > text_at:
            links.append((in_speech, in_text))
            speech_at = speech_offsets[in_speech]
            text_at = text_offsets[in_text]
    return np.array(links, INT32).reshape(-1, 2).T


def _is_well_supported(speech_offsets: Array, text_offsets: Array) -> Array:
    """For each link of the chain, whether its neighbours lie about as far from it in both."""
    agrees = _agree(np.diff(speech_offsets), np.diff(text_offsets))
    padded = np.pad(agrees, _NEIGHBOURS)
    return np.asarray(sliding_window_view(padded, 2 * _NEIGHBOURS).all(axis=1))


def _anchors(greedy: GreedyPath, stretches: Sequence[Stretch]) -> list[tuple[int, int]]:
    """The frame at which each begins a stretch, and that stretch."""
    letters = _letters_by_token(greedy.tokens)
    speech = _speech_boundaries(greedy, letters)
    text = _text_boundaries(stretches, letters)
    matches = np.array(_matches(speech.hashes, text.hashes))
    chain = _without_slips(speech, text, matches[:, longest_rising(matches[1])])
    if chain.shape[1] <= 2 * _NEIGHBOURS:
        return []
    in_speech, in_text = chain[
        :, _is_well_supported(speech.offsets[chain[0]], text.offsets[chain[1]])
    ]
    frames = greedy.spikes.starts[speech.numbers[in_speech]]
    # A word mark may be a token of its own, which belongs to the word but comes before its letters.
    if greedy.tokens.word_mark is not None and not greedy.tokens.alphabet.marks_ends:
        has_mark = [
            greedy.tokens.texts[token].startswith(" ") for token in greedy.best_tokens[frames]
        ]
        spike_ends = greedy.spikes.ends[speech.numbers[in_speech] - 1]
        frames = np.where(has_mark, frames, spike_ends)
    return list(zip(frames.tolist(), text.numbers[in_text].tolist(), strict=True))


def sections(greedy: GreedyPath, stretches: Sequence[Stretch]) -> list[Section]:
    """They cover all the frames and all the text."""
    num_frames = len(greedy.best_tokens)
    is_long = num_frames > 2 * _SECTION_FRAMES or len(stretches) > 2 * _SECTION_WORDS
    anchors = _anchors(greedy, stretches) if is_long else []
    found = []
    frame = 0
    stretch = 0
    ends = [*anchors[1:], (num_frames, len(stretches))]
    # An anchor is used if the next would be too far, so that a passage with none stands alone.
    for (cut_frame, cut_stretch), (next_frame, next_stretch) in zip(anchors, ends, strict=False):
        if next_frame - frame > _SECTION_FRAMES or next_stretch - stretch > _SECTION_WORDS:
            found.append(Section(range(frame, cut_frame), range(stretch, cut_stretch)))
            frame = cut_frame
            stretch = cut_stretch
    return [*found, Section(range(frame, num_frames), range(stretch, len(stretches)))]
