import collections
import gzip
import io
import math
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from reference import close, randoms

import gtnpy as gtn
from gtnpy.speech import NgramLM
from gtnpy.speech.lm import kneser_ney
from gtnpy.speech.text.prose import split_sentences

SAVED = Path(__file__).parents[1] / "formats" / "saved_mapped_format_1" / "model.lm"
TEXT = ["a b c", "a b", "c a b b", "b"]


def saved(lm, format):
    file = io.BytesIO()
    lm.save(file, format=format)
    return file.getvalue()


def table(arpa):
    """From each n-gram to its log10 probability and back-off."""
    rows = [line.split("\t") for line in arpa.decode().splitlines() if "\t" in line]
    return {tuple(row[1].split()): (float(row[0]), float([*row, 0][2])) for row in rows}


def probability(ngrams, gram):
    if gram in ngrams:
        return 10 ** ngrams[gram][0]
    return 10 ** ngrams.get(gram[:-1], (0, 0))[1] * probability(ngrams, gram[1:])


def assert_normalised(lm):
    ngrams = table(saved(lm, "arpa"))
    words = [gram for gram in ngrams if len(gram) == 1 and gram != ("<s>",)]
    for history in [(), *(gram for gram in ngrams if len(gram) < lm.order)]:
        close(sum(probability(ngrams, history + word) for word in words), 1, 1e-5)


def by_the_formula(sentences, order):
    """Interpolated modified Kneser-Ney on dicts, as a function of an n-gram."""
    padded = [("<s>", *sentence, "</s>") for sentence in sentences]
    raw = collections.Counter(
        s[i : i + n] for s in padded for n in range(1, order + 1) for i in range(len(s) - n + 1)
    )
    del raw["<s>",]
    contexts = collections.Counter(gram[1:] for gram in raw)
    counts = {g: raw[g] if len(g) == order or g[0] == "<s>" else contexts[g] for g in raw}
    discounts = {}
    for n in range(1, order + 1):
        t = collections.Counter(count for gram, count in counts.items() if len(gram) == n)
        found = [0.5, 1, 1.5]
        if t[1] and t[2] and t[3]:
            own = [k - (k + 1) * t[1] / (t[1] + 2 * t[2]) * t[k + 1] / t[k] for k in (1, 2, 3)]
            found = own if min(own) > 0 else found
        discounts[n] = [0, *found]

    def p(gram):
        if not gram:
            return 1 / (sum(len(each) == 1 for each in raw) + 1)
        alike = [count for other, count in counts.items() if other[:-1] == gram[:-1]]
        if not alike:
            return p(gram[1:])
        discount = discounts[len(gram)]
        own = counts.get(gram, 0)
        freed = sum(discount[min(count, 3)] for count in alike)
        return (own - discount[min(own, 3)] + freed * p(gram[1:])) / sum(alike)

    return p


def random_sentences(rng, letters="abcdef"):
    letters = list(letters[: rng.integers(1, len(letters) + 1)])
    return [rng.choice(letters, rng.integers(1, 7)).tolist() for _ in range(rng.integers(1, 25))]


@given(randoms)
def test_against_the_formula(rng):
    sentences = random_sentences(rng)
    order = int(rng.integers(1, 6))
    lm = NgramLM.estimate(sentences, order)
    p = by_the_formula(sentences, order)
    for sentence in (sentences[0], rng.choice(list("abz"), 4).tolist()):
        words = ("<s>", *(word if word in lm else "<unk>" for word in sentence), "</s>")
        grams = [words[max(end - order, 0) : end] for end in range(2, len(words) + 1)]
        close(lm.score(sentence), sum(math.log(p(gram)) for gram in grams), 1e-5)


def test_against_lmplz(shared):
    theirs = table(gzip.decompress((shared / "speech/calls/corpus_3gram.arpa.gz").read_bytes()))
    ours = table(saved(NgramLM.estimate(shared / "speech/calls/corpus.txt"), "arpa"))
    assert ours.keys() == theirs.keys()
    assert max(np.abs(np.subtract(ours[gram], theirs[gram])).max() for gram in ours) < 1e-5


@given(randoms)
def test_pruned_and_mixed_models_sum_to_one(rng):
    prune = sorted(rng.integers(3, size=3).tolist())
    sentences = random_sentences(rng)
    first = NgramLM.estimate(sentences, 3, prune=prune)
    text = " " + " </s> ".join("<s> " + "  ".join(sentence) for sentence in sentences) + " </s> "
    for gram in table(saved(first, "arpa")):
        if len(gram) == 1 and gram[0].isalpha():
            assert text.count(f" {gram[0]} ") > prune[0]
    assert_normalised(first)
    assert_normalised(first.mix(NgramLM.estimate(random_sentences(rng, "defxy"), 2), 0.3))


def test_pruning_counts_occurrences():
    kept = {gram for gram in table(saved(NgramLM.estimate(TEXT, prune=1), "arpa")) if len(gram) > 1}
    assert kept == {("<s>", "a"), ("a", "b"), ("b", "</s>"), ("<s>", "a", "b")}


def test_a_mixture_is_exact_on_the_ngrams_of_either():
    first = NgramLM.estimate(TEXT, 3)
    second = NgramLM.estimate(["B A D", "A A C"], 2)
    mixed = first.mix(second, 0.25)
    ours = table(saved(first, "arpa"))
    theirs = {
        tuple(map(str.lower, gram)): row for gram, row in table(saved(second, "arpa")).items()
    }
    found = table(saved(mixed, "arpa"))
    assert found.keys() == ours.keys() | theirs.keys()
    for gram in found:
        own = tuple("<unk>" if word == "d" else word for word in gram)
        share = 0 if gram[-1] == "d" else 0.75 * probability(ours, own)
        close(probability(found, gram), share + 0.25 * probability(theirs, gram), 1e-5)
    assert first.labels.items() <= mixed.labels.items()


def test_integer_labels_stay_the_graphs_labels():
    lm = NgramLM.estimate([[1, 3, 3], np.array([5, 1]), []], 2)
    as_words = NgramLM.estimate(["1 3 3", "5 1"], 2)
    for model in (lm, NgramLM.load(io.BytesIO(saved(lm, "arpa")))):
        composed = gtn.forward_score(gtn.compose(gtn.chain_graph([5, 3]), model.graph())).item()
        close([composed, model.score([5, 3])], as_words.score("5 3"))
        close(model.score([2]), as_words.score("2"))
        assert not {0, 2, 4} & set(model.graph().ilabels)


@pytest.mark.parametrize(
    ("prose", "sentences"),
    [
        (
            "Hello, world! \u201cHello,\u201d said Mr. Smith.",
            ["hello world", "hello said mr smith"],
        ),
        (
            "It\u2019s a 'long'\r\nline\u2014isn't it? [laughs]\r\n\r\nyes",
            ["it's a long line isn't it", "yes"],
        ),
        ("the kids' toys\n'cause\n\n\nso", ["the kids' toys", "'cause", "so"]),
        ("call John\nplay music", ["call john", "play music"]),
        ("<s> GO ON </s>\n<s> <UNK> </s>", ["GO ON", "<unk>"]),
        ("今天很好。明天，也好", ["今 天 很 好", "明 天 也 好"]),
        ("E\u0301te\u0301\xa0chaud. \xc9t\xe9", ["\xe9t\xe9 chaud", "\xe9t\xe9"]),
    ],
)
def test_prose(prose, sentences, tmp_path):
    expected = table(saved(NgramLM.estimate([each.split() for each in sentences]), "arpa"))
    (tmp_path / "text").write_bytes(gzip.compress(("\ufeff" + prose).encode()))
    for given_as in (prose, prose.splitlines(keepends=True), tmp_path / "text"):
        assert table(saved(NgramLM.estimate(given_as), "arpa")) == expected


def test_verbatim_text_keeps_every_field():
    lm = NgramLM.estimate("Hi, [you] .\n| a", verbatim=True)
    assert list(lm.words.values())[3:] == ["Hi,", "[you]", ".", "|", "a"]


def test_many_different_words_make_the_table_grow():
    words = [f"w{number}" for number in range(600_000)]
    lm = NgramLM.estimate([" ".join(words), " ".join(words[::1000])], 1, verbatim=True)
    assert list(lm.words.values())[3:] == words


def test_keys_too_large_to_carry_their_places():
    keys, places = kneser_ney._sorted_with_places(np.array([1 << 60, 5, 7]), np.array([9, 100, 3]))
    assert (keys.tolist(), places.tolist()) == ([5, 7, 1 << 60], [100, 3, 9])


@pytest.mark.parametrize(
    ("sentences", "options", "message"),
    [
        (["", " ... "], {}, r"\(sentences\) has no words"),
        ([], {}, "has no words"),
        (["a", ["b"]], {}, "must all be strings"),
        ([["a"], [1]], {}, "must all be lists of words"),
        ([["new york"]], {}, "cannot be empty or hold a space"),
        ([[1], [-2]], {}, "must be from 0"),
        ([[2**31 - 1]], {}, "labels go up to"),
        ([1, 2], {}, "not int"),
        (__file__, {}, "pass pathlib.Path"),
        ([__file__], {}, "pass pathlib.Path"),
        ("missing.txt", {}, "pass pathlib.Path"),
        ([{"text": "a b"}], {}, "not dict"),
        (TEXT, {"order": 0}, "order"),
        (TEXT, {"prune": [2, 1]}, "must not fall"),
    ],
)
def test_refusals(sentences, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        NgramLM.estimate(sentences, **options)


@pytest.mark.parametrize("order", [1, 3, 9])
@pytest.mark.parametrize("name", ["m.arpa", "m.ARPA.gz", "m.lm"])
def test_saved_models_read_back(tmp_path, name, order):
    lm = NgramLM.estimate([*TEXT, "caf\xe9"], order)
    lm.save(tmp_path / name)
    data = (tmp_path / name).read_bytes()
    for source in (tmp_path / name, io.BytesIO(data)):
        again = pickle.loads(pickle.dumps(NgramLM.load(source)))
        assert (again.words, again.counts) == (lm.words, lm.counts)
        close(again.score("c a b z caf\xe9"), lm.score("c a b z caf\xe9"), 1e-6)


def test_kenlm_reads_what_is_saved(tmp_path):
    kenlm = pytest.importorskip("kenlm")
    for order in (1, 4):
        lm = NgramLM.estimate(TEXT, order)
        lm.save(tmp_path / "m.arpa.gz")
        close(
            kenlm.Model(str(tmp_path / "m.arpa.gz")).score("a b z") * math.log(10),
            lm.score("a b z"),
        )


def test_a_model_in_small_blocks_and_out_of_order(monkeypatch):
    lm = NgramLM.estimate(random_sentences(np.random.default_rng(5)), 4)
    arpa = saved(lm, "arpa")
    for name in ("gtnpy.formats.files", "gtnpy.speech.lm.arpa"):
        monkeypatch.setattr(f"{name}.BLOCK_BYTES", 64)
    assert saved(NgramLM.load(io.BytesIO(arpa)), "arpa") == arpa
    lines = arpa.split(b"\n")
    lines[-5] = b"-1 a nonsense a a"
    with pytest.raises(ValueError, match=f"line {len(lines) - 4}: the word 'nonsense'"):
        NgramLM.load(io.BytesIO(b"\n".join(lines)))


def test_a_mapped_model_is_not_read_and_outlives_its_file(tmp_path):
    NgramLM.estimate(TEXT).save(tmp_path / "m")
    lm = NgramLM.load(tmp_path / "m")
    before = lm.score("a b")
    NgramLM.estimate(["x"]).save(tmp_path / "m")
    assert not lm.trie.scores.flags.owndata and lm.score("a b") == before


def test_format_1_still_opens():
    close(NgramLM.load(SAVED).score("c a b z"), NgramLM.estimate(TEXT).score("c a b z"))


@given(randoms)
def test_damage_to_a_mapped_model_is_refused_or_harmless(rng):
    data = bytearray(SAVED.read_bytes())
    place = rng.integers(8, len(data))
    data[place] ^= 1 << rng.integers(8)
    for damaged in (data, data[:place]):
        with pytest.raises(ValueError, match=r"damaged|cut off|format"):
            NgramLM.load(io.BytesIO(damaged))
    data[12:16] = struct.pack("<I", zlib.crc32(data[16:]))
    try:
        lm = NgramLM.load(io.BytesIO(data))
    except ValueError:
        return
    assert lm.graph().num_arcs() and not math.isnan(lm.score("a b c b z"))
    assert saved(lm, "arpa").endswith(b"\\end\\\n")


@pytest.mark.parametrize(
    ("prose", "words"),
    [
        (
            "A well-known e\u2011mail, and/or one,two;three.",
            "a well known e mail and or one two three",
        ),
        ("<b>Five</b> = six Six | ~~~~ se\xadven\u200beight.", "five six seven eight"),
        ("The U.S.A. has 3.5 or 1,200 col\xb7legis.", "the usa has 3.5 or 1,200 col\xb7legis"),
    ],
)
def test_punctuation_inside_a_word_parts_it(prose, words):
    assert set(NgramLM.estimate(prose).labels) == {*words.split(), "<s>", "</s>", "<unk>"}


@pytest.mark.parametrize(
    ("text", "words"),
    [("Go home, well-known!", "go home well known"), ("我们今天去。", "我 们 今 天 去")],
)
def test_a_string_is_scored_as_it_was_counted(text, words):
    lm = NgramLM.estimate(text)
    assert lm.score(text) == lm.score(words.split()) > lm.score([text])
    assert lm.score("no-such") == lm.score(["<unk>"])


def test_a_mixture_keeps_integer_labels_in_either_order():
    small, large = NgramLM.estimate([[1, 2]]), NgramLM.estimate([[1, 2, 3, 4, 5]])
    for mixed in (small.mix(large, 0.3), large.mix(small, 0.7)):
        composed = gtn.forward_score(gtn.compose(gtn.chain_graph([1, 4, 5]), mixed.graph()))
        close(composed.item(), large.mix(small, 0.7).score([1, 4, 5]))


@pytest.mark.parametrize("name", ["m.arpa.gz", "m.lm.gz"])
@pytest.mark.parametrize("opener", [gzip.open, open])
def test_a_gzipped_model_is_packed_once(tmp_path, name, opener):
    lm = NgramLM.estimate(TEXT)
    with opener(tmp_path / name, "wb") as file:
        lm.save(file)
    content = gzip.decompress((tmp_path / name).read_bytes())
    assert content == saved(lm, "arpa" if "arpa" in name else "mapped")


def test_markers_in_capitals_are_the_markers():
    assert "<UNK>" not in NgramLM.estimate("A <UNK> B", verbatim=True)
    assert "<UNK>" not in NgramLM.estimate([["A", "<UNK>"]])


def test_a_full_line_goes_on_before_a_capital():
    prose = (
        "A Title\nStop here and wait for a while until Sir\n"
        "Risdon comes. He is one of the best men here, Mr.\n"
        "Gurr, and a good friend to me and to John.\nYes."
    )
    sentences = split_sentences(prose)
    assert [each.split()[-1] for each in sentences] == ["Title", "comes.", "John.", "Yes."]
    assert saved(NgramLM.estimate(prose), "arpa") == saved(NgramLM.estimate(sentences), "arpa")
    assert NgramLM.estimate(prose).score("Yes ! [noise]") == NgramLM.estimate(prose).score("yes")
