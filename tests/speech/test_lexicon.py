import io
import itertools
import math
import pickle
import re

import pytest
from reference import EPS, arcs_of, same_scores, string_scores

from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.tokens import Tokens

TOKENS = Tokens(["_", "T", "U", "L"])
HALF = math.log(0.5)
LEXICON = Lexicon([("two", "t u"), ("too", ["t", "u"], HALF), ("tool", "t u l"), ("two", "u")])


def loaded(folder, text, **options):
    (folder / "lexicon").write_bytes(text.encode())
    return Lexicon.load(folder / "lexicon", **options)


def outputs(graph, tokens):
    return {words for spelt, words in string_scores(graph, longest=len(tokens)) if spelt == tokens}


def test_words_and_pronunciations():
    for lexicon in (LEXICON, pickle.loads(pickle.dumps(LEXICON)), Lexicon(LEXICON.entries())):
        assert lexicon.words == {0: "two", 1: "too", 2: "tool"} and len(lexicon) == 3
        assert "too" in lexicon and "TOO" not in lexicon
        assert lexicon.pronunciations("two") == [("t", "u"), ("u",)]
        assert list(lexicon.indexed(TOKENS))[1:3] == [("two", (2,), 0), ("too", (1, 2), HALF)]
    assert Lexicon({"a": [["x"], "y z", ("x",)]}).pronunciations("a") == [("x",), ("y", "z")]
    with pytest.raises(KeyError, match="three"):
        LEXICON.pronunciations("three")


@pytest.mark.parametrize(
    ("entries", "kind", "message"),
    [
        ("lexicon.txt", TypeError, "Lexicon.load reads a file"),
        ({"ab": ["a", "b"]}, ValueError, "one pronunciation or several"),
        ({"ab": []}, ValueError, "no pronunciation for 'ab'"),
        ({"ab": [[]]}, ValueError, "empty pronunciation"),
        ({"ab": [[1, 2]]}, TypeError, "list of str"),
        (["ab"], TypeError, "word, tokens"),
        ([("a", "a", math.nan)], ValueError, "log probability nan"),
    ],
)
def test_bad_entries(entries, kind, message):
    with pytest.raises(kind, match=message):
        Lexicon(entries)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("\ufeffa\tA  B \r\n\r\n b B", {}, "a A B 1; b B 1"),
        (";;; notes\na A\na(2) E # old name\n(2) T\nb B # x", {}, "a A 1; a E 1; (2) T 1; b B 1"),
        ("# my words\n#sign S\n# S H\nc# S # S # see sharp", {}, "#sign S 1; # S H 1; c# S # S 1"),
        ("c# c # |\n# # |\nab a # b", {}, "c# c # | 1; # # | 1; ab a # b 1"),
        ("ab a # b", {"comments": True}, "ab a 1"),
        ("ab a # sil", {"comments": False}, "ab a # sil 1"),
        ("a 0.5 A\nb 1 B\nc 0 C\nd 25e-2 D", {}, "a A 0.5; b B 1; c C 0; d D 0.25"),
        ("a 1 A\nb 1 B", {}, "a A 1; b B 1"),
        ("12 0.5 1 2 |\n3 1.0 3 |", {}, "12 1 2 | 0.5; 3 3 | 1"),
        ("1 1 |\n20 2 0 |\na a |", {}, "1 1 | 1; 20 2 0 | 1; a a | 1"),
        (
            "a\t0.5\t0.1\t1.2\t0.9\tA 3\n<unk>\tspn\nb\t0.25\tB",
            {},
            "a A 3 0.5; <unk> spn 1; b B 0.25",
        ),
        ("a 0.5 0.1 1 1 A", {}, "a A 0.5"),
        ("12 1 2", {"numeric_columns": 0}, "12 1 2 1"),
        ("12 1 2", {"numeric_columns": 1}, "12 2 1"),
        ("a 0.25 A\na 0.5 A", {}, "a A 0.5"),
        ("1,000 W AH N\n2,000 T UW", {}, "1,000 W AH N 1; 2,000 T UW 1"),
        ("a A\rb B\r", {}, "a A 1; b B 1"),
        ("\ufeffa A\n\ufeff;;; more\nb B\n\ufeffc C\ufeffd D", {}, "a A 1; b B 1; c C 1; d D 1"),
        ("go\xa0G OW\nno N\xa0OW \xa0\n\xa0\n\xa0a\xa0\tA", {}, "go G OW 1; no N OW 1; a A 1"),
        ("a\u30000.5\u3000A\nb\xa0spn", {}, "a A 0.5; b spn 1"),
        ("a\xa0ang A\nb ang", {}, "a ang A 1; b ang 1"),
        ("new\xa0york N Y\nde\xa0la\tD L", {}, "new\xa0york N Y 1; de\xa0la D L 1"),
        ("a\xa0b a \xa0 b\n\u3000 SIL", {}, "a\xa0b a \xa0 b 1; \u3000 SIL 1"),
        ("a a \u3000", {}, "a a \u3000 1"),
    ],
)
def test_files(tmp_path, text, options, expected):
    entries = loaded(tmp_path, text, **options).entries()
    assert "; ".join(f"{w} {' '.join(t)} {math.exp(p):g}" for w, t, p in entries) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (";;; nothing\n", {}, "no pronunciations"),
        ("a A\nb", {}, "line 2: the word 'b' has no tokens"),
        ("go;G OW\nno;N OW", {}, "line 1: 'go;G' looks like two columns of a CSV file"),
        ("a 0.5", {}, "line 1: the word 'a' has no tokens"),
        ("a 1.5 A", {}, "line 1: a probability must be a number from 0 to 1, not '1.5'"),
        ("a 0,5 A", {}, "line 1: a probability must be"),
        ("12 1 2", {}, "line 1: the 1 after each word could be"),
        ("a A", {"numeric_columns": 1}, "line 1: numeric_columns=1, but 0 numbers"),
    ],
)
def test_bad_files(tmp_path, text, options, message):
    with pytest.raises(ValueError, match=re.escape(str(tmp_path)) + ".*" + re.escape(message)):
        loaded(tmp_path, text, **options)


def test_bytes_that_are_not_utf8():
    text = ";;; café\nDÉJÀ D EY\nDÉJÀ(1) D EH\nA AH\n"
    with pytest.warns(UserWarning, match="1 word has bytes that are not UTF-8") as caught:
        assert list(Lexicon.load(io.BytesIO(text.encode("latin-1")))) == ["D\udcc9J\udcc0", "A"]
    assert caught[0].filename == __file__
    for encoding in ("latin-1", "utf-16"):
        lexicon = Lexicon.load(io.BytesIO(text.encode(encoding)), encoding=encoding)
        assert lexicon.pronunciations("DÉJÀ") == [("D", "EY"), ("D", "EH")]
    with pytest.raises(ValueError, match=r"line 1: this is not UTF-8 text; .* encoding="):
        Lexicon.load(io.BytesIO(text.encode("utf-16")))


def test_an_accent_may_be_stored_apart_from_its_letter():
    graph = Lexicon({"e\u0301": ["e\u0301"]}).graph(Tokens(["_", "\xc9"]), words={7: "\xe9"})
    assert outputs(graph, (1,)) == {(7,)}


def test_the_graph_accepts_every_sequence_of_words():
    ways = [((1, 2), 0, 0), ((2,), 0, 0), ((1, 2), 1, HALF), ((1, 2, 3), 2, 0)]
    expected = {}
    for count in range(5):
        for said in itertools.product(ways, repeat=count):
            spelt = sum((way[0] for way in said), ())
            if len(spelt) <= 4:
                expected[spelt, tuple(way[1] for way in said)] = sum(way[2] for way in said)
    same_scores(string_scores(LEXICON.graph(TOKENS), longest=4), expected)
    assert string_scores(Lexicon({}).graph(TOKENS)) == {((), ()): 0}


def test_disambiguation_and_backoff():
    g = LEXICON.graph(TOKENS, disambiguate=True, backoff=9)
    assert g.ilabels.tolist() == [1, 2, 5, 2, 1, 2, 6, 1, 2, 3, 4]
    assert g.olabels.tolist() == [0, EPS, EPS, 0, 1, EPS, EPS, 2, EPS, EPS, 9]
    assert arcs_of(g)[-1] == (0, 0, 4, 9, 0)
    g = LEXICON.graph(TOKENS, words={0: "too", 1: "tool"}, disambiguate=True)
    assert g.ilabels.tolist() == [1, 2, 5, 1, 2, 3]


def test_a_language_models_words():
    g = LEXICON.graph(TOKENS, words={7: "TOO", 8: "three"})
    assert arcs_of(g) == [(0, 1, 1, 7, pytest.approx(HALF)), (1, 0, 2, EPS, 0)]
    cased = Lexicon({"us": "u", "US": "u l", "Us": "u"})
    assert cased.graph(TOKENS, words={5: "us"}).olabels.tolist() == [5, 5, EPS]
    both = Lexicon({"us": "u", "US": "l"}).graph(TOKENS, words={5: "us", 6: "US"})
    assert outputs(both, (2,)) == {(5,)} and outputs(both, (3,)) == {(6,)}
    with pytest.raises(ValueError, match="shares no word with the lexicon"):
        Lexicon({"<unk>": "u", "two": "t"}).graph(TOKENS, words={0: "<unk>", 1: "deux"})


def test_tokens_that_do_not_match():
    with pytest.raises(ValueError, match="lacks 'l', which the lexicon uses in the word 'tool'"):
        LEXICON.indexed(Tokens(["t", "u"]))
    with pytest.raises(ValueError, match="could be 'ah' or 'AH'"):
        Lexicon({"a": "Ah"}).graph(Tokens(["ah", "AH"]))
    assert next(Lexicon({"a": "AH ah"}).indexed(Tokens(["ah", "AH"])))[1] == (1, 0)


@pytest.mark.parametrize(
    ("name", "words", "entries", "word", "pronunciations"),
    [
        ("files/cmudict_head.dict", 4603, 5000, "aalto", ["AA1 L T OW2"]),
        ("files/flashlight_words.lst", 2000, 2000, "you", ["y o u |"]),
        ("files/kaldi_lexicon.txt", 51, 51, "ZERO", ["Z IA R OW"]),
        ("files/turtle.dic", 89, 108, "and", ["AE N T", "AH N T"]),  # Two lines repeat.
        ("speech/lexicon_20k.txt", 20000, 20000, "a's", ["A ' S |"]),
    ],
)
def test_other_peoples_files(shared, name, words, entries, word, pronunciations):
    lexicon = Lexicon.load(shared / name)
    assert (len(lexicon), len(list(lexicon.entries()))) == (words, entries)
    assert list(map(" ".join, lexicon.pronunciations(word))) == pronunciations
    assert not any("#" in tokens or score for _, tokens, score in lexicon.entries())


def test_a_lower_case_lexicon_with_upper_case_tokens(shared):
    tokens = Tokens.load(shared / "speech/vocab.json")
    lexicon = Lexicon.load(shared / "files/flashlight_words.lst")
    assert next(lexicon.indexed(tokens)) == ("i", (10, 4), 0)
