import itertools
import re
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import randoms

from gtnpy.speech import Lexicon, Tokens
from gtnpy.speech.text.letters import WordFinder, case_folded, case_of, caseless, clusters, unmarked
from gtnpy.speech.text.spelling import Speller
from gtnpy.speech.text.words import Word, ends_sentence, join_words, split_words


def paths(spelling, place=0):
    if place in spelling.ends:
        yield ()
    for arc in spelling.arcs:
        if arc.start == place:
            yield from ((arc, *rest) for rest in paths(spelling, arc.end))


def spellings(symbols, text, lexicon=None):
    """Those of a text that is one stretch, each with spaces between its tokens."""
    tokens = Tokens(["<blank>", *symbols])
    (stretch,) = Speller(tokens, lexicon).stretches(split_words(text))
    return {
        " ".join(tokens[arc.token] for arc in path)
        for spelling in stretch.spellings
        for path in paths(spelling)
    }


def sequences(symbols, longest):
    for length in range(1, longest + 1):
        yield from itertools.product(symbols, repeat=length)


# For each convention: how a piece that begins a word, ends one or does neither is named, and what a
# row of pieces must match to be the one word.
CONVENTIONS = {
    "sentencepiece": (["▁{}", "{}"], lambda row: "".join(row).replace("▁", " "), " {}"),
    "byte-level": (["Ġ{}", "{}"], lambda row: "".join(row).replace("Ġ", " "), " {}"),
    "wordpiece": (["##{}", "{}"], lambda row: (" " + " ".join(row)).replace(" ##", ""), " {}"),
    "subword-nmt": (["{}@@", "{}"], lambda row: (" ".join(row) + " ").replace("@@ ", ""), "{} "),
    "end of word": (["{}</w>", "{}"], lambda row: "".join(row).replace("</w>", " "), "{} "),
}


@pytest.mark.parametrize("name", CONVENTIONS)
@given(rng=randoms)
def test_spellings_are_all_the_rows_of_pieces_that_write_the_word(name, rng):
    forms, write, frame = CONVENTIONS[name]
    pieces = [form.format(text) for form in forms for text in ("a", "b", "ab", "Ab", "ba", "aab")]
    symbols = sorted({pieces[0], *map(str, rng.choice(pieces, 6))})
    word = "".join(rng.choice(list("abA"), rng.integers(1, 5)))
    written = {frame.format(word.lower())}
    if name == "byte-level":
        written.add(word.lower())  # No space comes before a sentence's first word.
    expected = {
        " ".join(row) for row in sequences(symbols, len(word)) if write(row).lower() in written
    }
    assert spellings(symbols, word) == expected


@pytest.mark.parametrize(
    ("word", "pattern"),
    [
        ("a-b", r"▁a-?▁?b"),
        ("(a.b)!", r"▁a\.?b!?"),
        ("'a'b'", r"▁'?a'b'?"),
        ("a !", r"▁a▁?!?"),
    ],
)
def test_punctuation_is_optional_but_an_inner_apostrophe_is_not(word, pattern):
    symbols = ["▁a", "▁b", "b", "▁'a", "a-", "b!", "▁", "-", "!", ".", "'"]
    rows = sequences(symbols, 5)
    assert spellings(symbols, word) == {
        " ".join(r) for r in rows if re.fullmatch(pattern, "".join(r))
    }


@pytest.mark.parametrize(
    ("symbols", "word", "expected"),
    [
        ("Φ Ω Σ |", "φως", "Φ Ω Σ"),
        ("φ ω σ |", "ΦΩΣ", "φ ω σ"),
        ("i ı k |", "İki", "i k i"),
        ("ı l k |", "ILIK", "ı l ı k"),
        ("I İ K L |", "ılik", "I L İ K"),
        ("M A S |", "Maß", "M A S S"),
        ("m a s ß |", "Maß", "m a ß"),
        ("\u1106 \u116e \u11af |", "물", "\u1106 \u116e \u11af"),
        ("ㅁ ㅜ ㄹ |", "물", "ㅁ ㅜ ㄹ"),
        ("Z O E |", "Zoë", "Z O E"),
        ("z o e ë |", "Zoe\u0308", "z o ë"),
        ("z o e \u0308 |", "Zoë", "z o e \u0308"),
        ("v i e ê t |", "việt", "v i ê t"),
        ("ك ت ب |", "كَتَبَ", "ك ت ب"),
        ("f i o l d z |", "ﬁ", "f i"),
        ("f i o l d z |", "Łódź", "l o d z"),
        ("▁ma <0xC3> <0xB1> ana", "Mañana", "▁ma <0xC3> <0xB1> ana"),
        ("Ġma Ã± ana", "mañana", "Ġma Ã± ana"),
    ],
)
def test_letters_in_any_case_or_form(symbols, word, expected):
    assert spellings(symbols.split(), word) == {expected}


@pytest.mark.parametrize("word", ["a2", "[a]", "<a>,", "*", "я", "%"])
def test_what_cannot_be_spelt(word):
    assert spellings(["a", "|"], word) == set()


def test_tokens_may_span_words_without_spaces():
    assert spellings(["今", "天", "今天"], "今天") == {"今 天", "今天"}
    speller = Speller(Tokens(["<blank>", "他", "有", "只", "猫", "只猫"]), None)
    found = [
        (list(each.words), each.wildcard) for each in speller.stretches(split_words("他有2只猫"))
    ]
    assert found == [([0], False), ([1], False), ([2], True), ([3, 4], False)]


def test_a_lexicon_is_searched_however_a_word_is_typed():
    lexicon = Lexicon({"STRASSE": ["s t"], "zoe": ["z t"], "今天": ["t z"], "[noise]": ["z z"]})
    cases = {
        "Straße,": "s t",
        "Zoë": "z t",
        "今天。": "t z",
        "[noise]": "z z",
        "zoe-Straße": "z t s t",
    }
    for word, expected in cases.items():
        assert spellings("stz", word, lexicon) == {expected}


def test_the_shortest_spelling():
    speller = Speller(Tokens(["<blank>", "▁a", "▁ab", "bcd", "c", "d"]), None)
    assert (speller.shortest("abcd"), speller.shortest("x")) == ((1, 3), ())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ça va ? « Oui ! »", ["Ça", "va ?", "« Oui ! »"]),
        ("a [long  pause] b", ["a", "[long pause]", "b"]),
        ("¿ Qué ? - Nada\n- Bien", ["¿ Qué ? -", "Nada", "- Bien"]),
        ("他有25只猫。「好」", ["他", "有", "25", "只", "猫。", "「好」"]),
        ("用iPhone拍[笑]", ["用", "iPhone", "拍", "[笑]"]),
        ("有3.5个,好", ["有", "3.5", "个,", "好"]),
        ("น้ำดี", ["น้", "ำ", "ดี"]),
        ("a * b", ["a", "*", "b"]),
        ("...", []),
    ],
)
def test_words(text, expected):
    assert [word.text for word in split_words(text)] == expected


@given(st.text("ab2 \n.«»[]<>*-猫。น\u0e49\u0301", max_size=12))
def test_splitting_loses_nothing_but_white_space(text):
    words = split_words(text)
    if re.search("[ab2猫น*]", text):
        assert join_words(words) == " ".join(text.split())
    assert all(word.text.strip() == word.text != "" for word in words)


def test_sentences():
    words = split_words("Mr. J. Smith came. He left\nat 5 p.m. Friday? 好。对")
    assert [word.text for word in words if word.starts_sentence] == [
        "Mr.",
        "He",
        "at",
        "好。",
        "对",
    ]
    assert ends_sentence('"Go."', "Then") and not ends_sentence("Go,", "Then")
    assert join_words([Word("a"), Word("猫", joined=True), Word("b")]) == "a猫 b"


@given(st.text(st.characters(categories=["L", "M"]), max_size=4))
def test_composed_and_decomposed_letters_compare_equal(text):
    for fold in (caseless, case_folded, unmarked):
        assert fold(unicodedata.normalize("NFD", text)) == fold(text)
    assert "".join(clusters(text)) == text


def test_the_closest_word_is_found():
    finder = WordFinder(["go", "Go", "MASSE", "Maße", "resume"])
    assert finder.find("Go") == ["Go"]
    assert finder.find("GO") == ["go", "Go"]
    assert finder.find("maße") == ["Maße"]
    assert (finder.find("résumé"), finder.find("résumé", ignore_marks=True)) == ([], ["resume"])


def test_the_case_of_a_list():
    assert case_of(["<unk>", "GO"])("ill") == "ILL"
    assert case_of(["İKİ"])("ılik") == "ILİK"
    assert case_of(["go", "Go"])("iLl") == "iLl"


def test_a_remembered_spelling_serves_only_its_own_tokens():
    first = Tokens(["<blank>", "|", "a", "b"])
    second = Tokens(["<blank>", "|", "b", "a"])
    for _ in range(2):
        assert Speller(first, None).shortest("ab") == (2, 3)
        assert Speller(first, Lexicon({"ab": "b b"})).shortest("ab") == (3, 3)
        assert Speller(second, None).shortest("ab") == (3, 2)
