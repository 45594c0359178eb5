import io
import itertools

import numpy as np
import pytest
from decoding import certain
from hypothesis import given
from reference import close, randoms

from gtnpy.speech import Decoder, Tokens, align, format_times, save_times, segment
from gtnpy.speech.alignment import aligner, anchors
from gtnpy.speech.alignment.anchor_kernels import longest_rising
from gtnpy.speech.text.numbers import NumberReader

ALPHABET = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
LETTERS = Tokens(["_", "|", *ALPHABET, "\xc9"])
PIECES = Tokens(["_", "\u2581", *ALPHABET, *("\u2581" + letter for letter in ALPHABET[:13])])


def spoken(text, tokens=LETTERS):
    """Each letter has a frame and a blank. A comma is a pause of 40 frames."""
    symbols = []
    for word in text.upper().split():
        if word == ",":
            symbols += ["_"] * 20
        elif tokens is LETTERS:
            symbols += [*word, "|"]
        else:
            symbols += ["\u2581" + word[0], *word[1:]] if word[0] < "N" else ["\u2581", *word]
    scores = certain(tokens, [frame for symbol in symbols for frame in (symbol, "_")], -9)
    return scores.astype(np.float32)


def random_words(count, seed):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list(ALPHABET), rng.integers(2, 7))) for _ in range(count)]


@given(randoms)
def test_the_longest_rising_chain(rng):
    values = rng.integers(6, size=rng.integers(9), dtype=np.int32)
    chain = longest_rising(values)
    rising = [
        c for n in range(9) for c in itertools.combinations(values, n) if (np.diff(c) > 0).all()
    ]
    assert len(chain) == max(map(len, rising))
    assert (np.diff(chain) > 0).all() and (np.diff(values[chain]) > 0).all()


@pytest.mark.parametrize("tokens", [LETTERS, PIECES], ids=["letters", "pieces"])
def test_sections_give_what_one_search_gives(tokens, monkeypatch):
    words = random_words(1500, 0)
    scores = spoken(" ".join(words), tokens)
    scores += np.random.default_rng(0).normal(0, 1, scores.shape)
    text = [
        *words[:300],
        *random_words(30, 1),
        *words[300:700],
        "42",
        *words[701:900],
        *words[950:],
    ]
    found = align(scores, text, tokens)
    monkeypatch.setattr(anchors, "_anchors", lambda *_: [])
    whole = align(scores, text, tokens)
    assert found.path == whole.path
    for ours, theirs in zip(found[2:], whole[2:], strict=True):
        assert [span[:3] for span in ours] == [span[:3] for span in theirs]
    close(found.score, whole.score)


def test_no_section_is_large_in_both_frames_and_words(monkeypatch):
    """The speech repeats itself, and it and the text each have a long passage that the other lacks."""
    refrain = random_words(150, 0)
    before, after = refrain * 4, [*random_words(50, 3), *refrain * 4]
    scores = spoken(" ".join([*before, *after, *random_words(2000, 1), *refrain]))
    text = [*before, *random_words(3000, 2), *after, *refrain]
    sizes = []
    search = aligner.lenient_path

    def measured(states, greedy):
        sizes.append(len(states.words) * len(greedy.best_tokens))
        return search(states, greedy)

    monkeypatch.setattr(aligner, "lenient_path", measured)
    found = align(scores, text, LETTERS)
    assert [word.spoken for word in found.words] == [True] * 600 + [False] * 3000 + [True] * 800
    assert sum(sizes) < len(scores) * len(text) / 10


def test_segments():
    said = ", the first one is here , nobody wrote these words down , and this is the last , , ,"
    sentences = [
        "The first one is here.",
        "This line was never read aloud by anyone.",
        "",
        "And this is the last.",
    ]
    first, unspoken, empty, last = segment(spoken(said), sentences, LETTERS)
    assert (first.text, first.start, first.end) == (sentences[0], 40 - 25, 81 + 21)
    assert (last.end - last.words[-1].end, last.words[0].start - last.start) == (25, 22)
    assert min(first.score, last.score) > 0.95 and first.spoken and last.spoken
    for each in (unspoken, empty):
        assert (each.spoken, each.score, each.start, each.end) == (False, 0, first.end, first.end)
    assert segment(spoken(said), " ".join(sentences), LETTERS) == [first, unspoken, last]


@pytest.mark.parametrize(
    "text",
    [
        "one two three four nine six seven eight",
        "one two three four seven eight",
        "one two three four five and also six seven eight",
    ],
)
def test_the_score_falls_where_the_text_is_wrong(text):
    scores = spoken("this is right , one two three four five six seven eight , so is this")
    before, wrong, after = segment(scores, ["this is right", text, "so is this"], LETTERS)
    assert wrong.spoken and wrong.score < 0.5 < 0.95 < min(before.score, after.score)


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("en", "21", "twenty one"),
        ("en-US", "1984,", "nineteen eighty four"),
        ("eng", "1,250", "one thousand two hundred fifty"),
        ("en", "100", "a hundred"),
        ("en", "007", "oh oh seven"),
        ("en", "3rd", "third"),
        ("en", "(3.14)", "three point one four"),
        ("en", "-5", "minus five"),
        ("en", "$20", "twenty dollars"),
        ("en", "$3.50.", "three dollars fifty cents"),
        ("en", "15%", "fifteen percent"),
        ("en", "9:05", "nine oh five"),
        ("en", "2021-03-04", "march fourth twenty twenty one"),
        ("en", "COVID-19", "covid nineteen"),
        ("fr", "80", "quatre vingts"),
        ("fra", "2,5", "deux virgule cinq"),
        ("de", "1.000", "eintausend"),
        ("de", "3.", "dritte"),
        ("es", "5\u20ac", "cinco euros"),
    ],
)
def test_numbers_are_said(language, written, said):
    pytest.importorskip("num2words")
    scores = spoken(f"go {said} now")
    number = align(scores, f"go {written} now", LETTERS, language=language).words[1]
    assert (number.text, number.start, number.end) == (written, 6, 2 * len(said) + 5)
    assert not number.wildcard and number.confidence > 0.95
    assert align(scores, f"go {written} now", LETTERS).words[1].wildcard


def test_readings_part_two_numbers_and_a_wildcard_stands_by():
    pytest.importorskip("num2words")
    scores = spoken("seventy seven one a dozen now")
    words = align(scores, f"77 1 12 now {'9' * 5000}", LETTERS, language="en").words
    assert [(word.start, word.wildcard) for word in words[:3]] == [
        (0, False),
        (28, False),
        (36, True),
    ]
    with pytest.warns(UserWarning, match="cannot be spelt out in 'xx'"):
        assert align(scores, "77 1 12 now", LETTERS, language="xx").words[0].wildcard
    with pytest.raises(ValueError, match="must be a code"):
        align(scores, "77", LETTERS, language="English")


def test_a_textgrid_closes_gaps_and_keeps_pauses(tmp_path):
    praat = pytest.importorskip("praatio.textgrid")
    save_times(tmp_path / "a.TextGrid", align(spoken(", ab cd , ef"), "ab cd ef", LETTERS), 0.02)
    grid = praat.openTextgrid(str(tmp_path / "a.TextGrid"), False, "error")
    words, tokens = ([tuple(entry) for entry in tier.entries] for tier in grid.tiers)
    assert words == [(0.77, 0.89, "ab"), (0.89, 1.01, "cd"), (1.81, 1.93, "ef")]
    assert tokens[:4] == [
        (0.77, 0.84, "A"),
        (0.84, 0.89, "B"),
        (0.89, 0.96, "C"),
        (0.96, 1.01, "D"),
    ]


def test_webvtt_keeps_text_as_text():
    webvtt = pytest.importorskip("webvtt")
    found = align(spoken("tom and jerry"), ["<b>Tom", "&amp;", "-->", "Jerry"], LETTERS)
    text = format_times(
        found._replace(words=[word._replace(spoken=True) for word in found.words]), 0.02, "vtt"
    )
    (caption,) = webvtt.from_string(text)
    assert (caption.start, caption.raw_text) == (
        "00:00:00.000",
        "&lt;b&gt;Tom &amp;amp; --&gt; Jerry",
    )


def test_the_writers_take_a_hypothesis_and_need_a_format():
    best = Decoder(LETTERS).decode(spoken("ab cd"))
    assert format_times(best, 0.08, "ctm", name="a b").startswith("a_b 1 0.000 0.240 AB ")
    with pytest.raises(ValueError, match="must be given, unless"):
        save_times(io.BytesIO(), best, 0.02)


@pytest.mark.parametrize("gap", ["[Illustration]", "***", "* * *"])
def test_a_tag_brings_no_speech_into_a_segment(gap):
    first, missing, last = (" ".join(random_words(12, seed)) for seed in range(3))
    emissions = spoken(f"{first} {missing} {last}")
    found = segment(emissions, [f"{first} [laughs]", gap, last], LETTERS)
    plain = segment(emissions, [first, last], LETTERS)
    assert not found[1].spoken
    assert [each[1:] for each in found[::2]] == [each[1:] for each in plain]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("3.10", "three point ten"),
        ("2.0", "two point oh"),
        (".5", "point five"),
        ("1980s", "nineteen eighties"),
        ("1990-95", "nineteen ninety ninety-five"),
        ("-3%", "minus three percent"),
        ("$1,200", "twelve hundred dollars"),
        ("12:00", "twelve o'clock"),
        ("$5M", "five million dollars"),
    ],
)
def test_common_readings_in_english(written, said):
    pytest.importorskip("num2words")
    assert said in NumberReader("en").readings(written)
    assert "tenth" not in NumberReader("en").readings("10km")


@pytest.mark.parametrize(
    ("language", "written", "said"),
    [
        ("it", "3,5", "tre virgola cinque"),
        ("ru", "2%", "два процента"),
        ("srp-script_latin", "2", "dva"),
        ("en", "$0.50", "fifty cents"),
        ("en", "$0.01", "one cent"),
        ("en", "5'11", "five eleven"),
        ("am", "1234567", "አንድ ሁለት ሦስት አራት አምስት ስድስት ሰባት"),
    ],
)
def test_readings_that_the_libraries_get_wrong_unaided(language, written, said):
    pytest.importorskip("num2words")
    assert said in NumberReader(language).readings(written)


def test_a_sentence_with_an_unspoken_word_scores_low():
    text = " ".join(random_words(8, 0))
    (found,) = segment(spoken(text), [f"ARCHIBALD: {text}"], LETTERS)
    assert found.spoken and found.score < 0.04


@pytest.mark.parametrize(("period", "share"), [(10, 0.05), (150, 0.2)])
def test_a_text_that_repeats_itself_does_not_slip(period, share):
    words = random_words(period, 0) * (1500 // period)
    emissions = spoken(" ".join(words))
    rng = np.random.default_rng(0)
    misheard = np.flatnonzero((emissions.argmax(1) > 1) & (rng.random(len(emissions)) < share))
    emissions[misheard, rng.integers(2, 28, len(misheard))] = 2
    found, exact = (align(emissions, words, LETTERS, exact=each).words for each in (False, True))
    assert all(word.spoken for word in found)
    assert max(abs(a.start - b.start) for a, b in zip(found, exact, strict=True)) < 5


def test_a_long_row_of_dots():
    found = align(spoken("GO ON"), "Go" + " ." * 5000 + " on", LETTERS).words
    assert [word[1:] for word in found] == [
        w[1:] for w in align(spoken("GO ON"), "Go on", LETTERS).words
    ]


def test_sentences_in_another_script():
    with pytest.raises(ValueError, match=r"argument 2 \(sentences\) has no word that can be spelt"):
        segment(certain(LETTERS, "AB"), "\u4e00\u4e8c\u4e09", LETTERS)
