import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from reference import close, randoms

from gtnpy.speech import Lexicon, Tokens, align

LETTERS = Tokens(["_", "|", "A", "B", "X", "'"])


def certain(tokens, frames):
    scores = np.full((len(frames), len(tokens)), -12.0)
    scores[range(len(frames)), [tokens.index(symbol) for symbol in frames]] = 0
    return scores


def spans(found):
    return [(span.text, span.start, span.end) + ("wildcard",) * span.wildcard for span in found]


def test_one_token():
    found = align(np.log([[0.6, 0.4], [0.1, 0.9], [0.6, 0.4]]), "a", Tokens(["_", "a"]))
    assert found.path == [0, 1, 0] and spans(found.words) == spans(found.tokens) == [("a", 1, 2)]
    close([np.exp(found.score), found.words[0].confidence], [0.324, 0.9])


@given(randoms)
def test_the_best_of_every_sequence_that_spells_the_text(rng):
    tokens = Tokens(["_", "▁a", "▁ab", "b", "▁", "a"])
    text = " ".join(rng.choice(["a", "ab", "abb"], rng.integers(3)))
    scores = np.log(rng.dirichlet(np.ones(6), 5))
    totals = [
        scores[range(5), path].sum()
        for path in itertools.product(range(6), repeat=5)
        if "".join(tokens[x] for x, _ in itertools.groupby(path) if x)
        == "".join("▁" + w for w in text.split())
    ]
    if totals:
        close(align(scores, text, tokens, exact=True).score, max(totals), 1e-9)
    else:
        with pytest.raises(ValueError, match="frames"):
            align(scores, text, tokens, exact=True)


@pytest.mark.parametrize("tokens", [LETTERS, Tokens(["_", "A", "B", "X"])])
def test_a_wildcard(tokens):
    found = align(certain(tokens, "AXXB"), "a * b", tokens)
    assert spans(found.words) == [("a", 0, 1), ("*", 1, 3, "wildcard"), ("b", 3, 4)]
    assert [tokens[token] for token in found.path] == list("AXXB")


def test_text_as_people_type_it():
    frames = "|AB|_XX_X|_A|B_|A'B|X|B|"
    found = align(certain(LETTERS, frames), "“Ab,” 42 a-b\nA\u2019B! é 'b'", LETTERS)
    expected = [("“Ab,”", 1, 3), ("42", 5, 9, "wildcard"), ("a-b", 11, 14), ("A\u2019B!", 16, 19)]
    assert spans(found.words) == [*expected, ("é", 20, 21, "wildcard"), ("'b'", 22, 23)]
    assert (
        align(certain(LETTERS, "__"), "", LETTERS).words
        == align(np.zeros((0, 6)), "", LETTERS).words
        == []
    )
    assert align(certain(LETTERS, "A|X"), "a [bab]", LETTERS).words[1].wildcard


def test_several_pronunciations():
    phones = Tokens(["<blk>", "T", "UW", "AH"])
    lexicon = Lexicon({"to": [("T", "UW"), ("T", "AH")], "ooh": [("UW",)]})
    found = align(
        certain(phones, ["T", "AH", "<blk>", "T", "UW", "<blk>", "UW", "T"]),
        "To to-ooh, zebra",
        phones,
        lexicon=lexicon,
    )
    assert spans(found.words) == [("To", 0, 2), ("to-ooh,", 3, 7), ("zebra", 7, 8, "wildcard")]


def test_errors():
    with pytest.raises(ValueError, match=r"needs 5 frames for its tokens, but there are 2"):
        align(certain(LETTERS, "AB"), "aa b", LETTERS, exact=True)
    with pytest.raises(ValueError, match="probability 0"):
        align(np.where(certain(LETTERS, "AA") < 0, -np.inf, 0), "b", LETTERS, exact=True)
    with pytest.raises(ValueError, match="no word that can be spelt"):
        align(certain(LETTERS, "ABABAB"), "это не то", LETTERS)
    with pytest.raises(ValueError, match="named like a blank"):
        align(np.zeros((2, 2)), "a", ["a", "b"])


def test_twenty_thousand_tokens():
    tokens = Tokens(["_", "a", "b"])
    scores = np.tile(certain(tokens, "aaa_bbb_").astype(np.float32), (10_000, 1))
    found = align(scores, "ab " * 10_000, tokens)
    assert [span[1:3] for span in found.tokens] == [(4 * i, 4 * i + 3) for i in range(20_000)]


def test_real_speech(shared):
    folder = shared / "speech"
    tokens, texts = Tokens.load(folder / "vocab.json"), (folder / "transcripts.txt").read_text()
    texts = dict(line.split(" ", 1) for line in texts.splitlines())
    for kind, named in json.loads((folder / "expected.json").read_text())["utterances"].items():
        for name, facts in named.items():
            ending = max(("", "_trailing_bar"), key=lambda ending: facts["align_score" + ending])
            found = align(np.load(folder / kind / f"{name}.npy"), texts[name], tokens, exact=True)
            close(found.score, facts["align_score" + ending], 1e-4)
            assert spans(found.words) == [tuple(word.values()) for word in facts["words" + ending]]
            assert found.path == facts.get("align_path" + ending, found.path)


@pytest.fixture(params=[False, True], ids=["default", "exact"])
def aligned(request):
    """Aligns a text to near-certain frames, which are given with spaces between them."""

    def run(symbols, frames, text, **options):
        tokens = Tokens(["_", *symbols.split()])
        return align(certain(tokens, frames.split()), text, tokens, exact=request.param, **options)

    return run


@pytest.mark.parametrize(
    ("frames", "text", "ends"),
    [
        ("▁ma <0xC3> <0xB1> ana ▁ ma", "mañana ma", [(0, 4), (5, 6)]),
        ("re ##run it", "Rerun it", [(0, 2), (2, 3)]),
        ("re@@ run it", "Rerun it", [(0, 2), (2, 3)]),
        ("Ġre run Ġit ?", "Rerun it?", [(0, 2), (2, 3)]),
        ("Φ Ω Σ | Z O E", "φως Zoë", [(0, 3), (4, 7)]),
        ("i k i | ı l ı k", "İki ILIK", [(0, 3), (4, 8)]),
        ("\u1106 \u116e \u11af | ك ت ب", "물 كَتَبَ", [(0, 3), (4, 7)]),
        ("c a | v a | o u i", "Ça va ? « Oui ! »", [(0, 2), (3, 5), (6, 9)]),
    ],
)
def test_any_tokens_and_any_script(aligned, frames, text, ends):
    found = aligned(" ".join(dict.fromkeys(frames.split())), frames, text)
    assert [(word.start, word.end) for word in found.words] == ends
    assert min(word.confidence for word in found.words) > 0.99
    assert not any(word.wildcard for word in found.words)


def test_a_script_without_spaces(aligned):
    found = aligned("他 有 两 只 猫 <space>", "他 _ 有 两 只 猫 _ 猫", "他有2只猫。\n猫")
    expected = [("他", 0, 1), ("有", 2, 3), ("2", 3, 4, "wildcard"), ("只", 4, 5), ("猫。", 5, 6)]
    assert spans(found.words) == [*expected, ("猫", 7, 8)]
    assert [word.joined for word in found.words] == [False, True, True, True, True, False]
    assert found.score > -0.01


@pytest.mark.parametrize(
    ("frames", "ends"),
    [
        ("▁你 今天 今天 今天 今天 好", [(0, 1), (1, 3), (3, 5), (5, 6)]),
        ("▁你 _ 今天 _ 好", [(0, 1), (2, 3), (3, 4), (4, 5)]),
        ("▁你 _ 今天 好", [(0, 1), (1, 2), (2, 3), (3, 4)]),
        ("▁你 今天 好", [(0, 1), (1, 2), (1, 2), (2, 3)]),
    ],
)
def test_words_share_a_token(aligned, frames, ends):
    assert [word[1:3] for word in aligned("▁你 今天 好", frames, "你今天好").words] == ends


def test_the_delimiter_is_needed_only_between_spelt_words(aligned):
    assert aligned("a b |", "a _ b", "a b").path == [1, 3, 2]
    assert aligned("▁a ▁b <space>", "▁a _ ▁b", "a b").path == [1, 0, 2]
    assert spans(aligned("a b |", "a b b a", "a [long pause] a").words)[1][1:] == (1, 3, "wildcard")


def test_a_special_token_is_silence_and_stays_in_the_path(aligned):
    found = aligned("u p | <noise>", "u p | <noise> <noise> | u p", "up up")
    assert spans(found.words) == [("up", 0, 2), ("up", 6, 8)]
    assert (found.path[2:6], found.unmatched) == ([3, 4, 4, 3], [])
    assert min(word.confidence for word in found.words) > 0.99


def test_the_probabilities_of_pronunciations_count():
    tokens = Tokens(["_", "T", "UW", "AH"])
    scores = np.log([[0.01, 0.97, 0.01, 0.01], [0.01, 0.01, 0.38, 0.6]])
    for probability, vowel in ((0.001, 2), (0.9, 3)):
        lexicon = Lexicon([("to", "T UW", 0.0), ("to", "T AH", np.log(probability))])
        for exact in (False, True):
            assert align(scores, "to", tokens, lexicon=lexicon, exact=exact).path == [1, vowel]


def test_a_word_mark_in_the_text(aligned):
    assert spans(aligned("▁a ▁ b", "▁a b", "a ▁").words) == [("a", 0, 1), ("▁", 1, 2, "wildcard")]


@pytest.mark.parametrize("exact", [False, True])
def test_padding_and_extra_columns_change_nothing(exact):
    scores = certain(LETTERS, "AB_|_BA_")
    expected = align(scores, "ab ba", LETTERS, exact=exact).words
    for value in (-100, 0, np.finfo(float).min):
        padded = np.vstack((scores, np.full((100, 6), value)))
        padded[4] = value
        assert align(padded, "ab ba", LETTERS, exact=exact).words == expected
    starred = np.column_stack((scores, np.zeros(8)))
    assert align(starred, "ab ba", [*LETTERS, "*"], exact=exact).words == expected
    assert align(scores, "ab ba", [*LETTERS, "#0", "#1"], exact=exact).words == expected
