import bz2
import gzip
import io
import itertools
import json
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from reference import close, randoms

import gtnpy as gtn
from gtnpy.speech import NgramLM

LN10 = math.log(10)
SMALL = """\\data\\
ngram 1=3
ngram 2=2

\\1-grams:
-99\t<s>\t-0.1
-0.3\tx
-0.6\t</s>

\\2-grams:
-1.0\t<s> x
-0.6\tx </s>

\\end\\
"""


@pytest.fixture
def load(tmp_path):
    def from_text(text):
        (tmp_path / "lm").write_bytes(text if isinstance(text, bytes) else text.encode())
        return NgramLM.load(tmp_path / "lm")

    return from_text


def composed(lm, graph, words, op=gtn.forward_score):
    labels = [lm.labels.get(word, lm.unknown_label) for word in words]
    return op(gtn.compose(gtn.chain_graph(labels), graph)).item()


def by_definition(text, words):
    """Reads the n-grams into a dict, and backs off by recursion."""
    table, order = {("<unk>",): (-100, 0)}, 0
    for line in text[text.rindex("\\1-grams:") : text.rindex("\\end\\")].splitlines():
        if line.startswith("\\"):
            order = int(line[1])
        elif fields := line.replace("<UNK>", "<unk>").split():
            table[tuple(fields[1 : order + 1])] = float(fields[0]), float([*fields, 0][order + 1])

    def score(gram):
        return (
            table[gram][0] if gram in table else table.get(gram[:-1], (0, 0))[1] + score(gram[1:])
        )

    words = ("<s>", *(word if (word,) in table else "<unk>" for word in words), "</s>")
    return LN10 * sum(score(words[max(end - order, 0) : end]) for end in range(2, len(words) + 1))


def test_exact_back_off_and_its_approximation(load):
    lm = load(SMALL)
    close([lm.score(["x"]), lm.score("X"), composed(lm, lm.graph(), ["x"])], -3.6841, 1e-4)
    close(composed(lm, lm.graph(gtn.epsilon), ["x"], gtn.viterbi_score), -1.0 * LN10)
    close(composed(lm, lm.graph(gtn.epsilon), ["x"]), -0.6016 * LN10, 1e-4)
    close(pickle.loads(pickle.dumps(lm)).score("y"), -100.7 * LN10)
    marked = lm.graph(backoff=9)
    assert set(marked.olabels[marked.ilabels == 9]) == {gtn.epsilon}
    with pytest.raises(ValueError, match="is the label of 'x'"):
        lm.graph(backoff=1)


@pytest.mark.parametrize(
    "text",
    [
        "It has a \\data\\ line:\n\\data\\\nngram 1=nr\n\\1-grams:\n\\end\\\n   \n"
        + SMALL.replace("\\end", "\\3-grams:\n  \n\\end").replace("2=2", "2=2\nngram 3=0"),
        "\ufeff" + SMALL.replace("\n", " \r\n").replace("\t", "  ").rstrip(),
        SMALL.replace("ngram 1=", "\nngram  1=    ")
        .replace("<s>", "<S>")
        .replace("\\end", "\\END"),
        gzip.compress(SMALL.encode(), mtime=0),
        SMALL.replace("\n", "\r"),
        SMALL.replace("\n", "\r") + "\r\n",
        SMALL.replace("<s>\t", "<s>\r\t"),
    ],
)
def test_files_as_toolkits_write_them(load, text):
    close(load(text).score(["x"]), -1.6 * LN10)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("iARPA\n\n" + SMALL, "line 1: this is IRSTLM's iARPA"),
        (SMALL[:-8], "cut off"),
        (gzip.compress(SMALL.encode(), mtime=0)[:-20], "cut off"),
        (bz2.compress(SMALL.encode()), "compressed with bzip2"),
        ("a b c\n", "not an ARPA model"),
        (SMALL.replace("2=2", "2=200"), "part of the file is missing"),
        (SMALL.replace("-0.3", "-0,3"), "line 7: '-0,3' should be a number"),
        (SMALL.replace("<s> x", "<s> y"), "line 11: the word 'y' is not among"),
        (SMALL.replace("<s> x", "<s>"), "line 11: a line of 2-grams has"),
        (SMALL.encode("utf-16"), "name it with encoding="),
        (SMALL.replace("-0.3", "-0,3").replace("\n", "\r"), "line 7: '-0,3' should be a number"),
    ],
)
def test_refusals(load, text, message):
    with pytest.raises(ValueError, match=message):
        load(text)


def test_words_that_are_not_utf8_are_kept_apart_and_counted(load):
    text = SMALL.replace("1=3", "1=4").replace("-0.3\tx", "-0.3\tx\n-2\tcafè").replace("x", "café")
    with pytest.warns(UserWarning, match="2 words have bytes that are not UTF-8") as caught:
        lm = load(text.encode("latin-1"))
    assert caught[0].filename == __file__
    close([lm.score("caf\udce9"), lm.score("caf\udce8")], np.array([-1.6, -2.7]) * LN10)


# In Shift JIS, the second byte of this word is a backslash.
@pytest.mark.parametrize(("encoding", "word"), [("latin-1", "é"), ("utf-16", "é"), ("sjis", "表")])
def test_other_encodings_from_a_file_object(encoding, word):
    file = io.BytesIO(gzip.compress(SMALL.replace("x", word).encode(encoding), mtime=0))
    close(NgramLM.load(file, encoding=encoding).score(word), -1.6 * LN10)


def test_an_accent_may_be_stored_apart_from_its_letter(load):
    for stored, asked in itertools.permutations(["\xe9", "e\u0301"]):
        close(load(SMALL.replace("x", stored)).score(asked), -1.6 * LN10)


def test_a_form_feed_inside_a_word(load):
    close(load(SMALL.replace("x", "a\fb")).score(["a\fb"]), -1.6 * LN10)


def test_a_count_that_is_a_little_off_is_a_warning(load):
    with pytest.warns(UserWarning, match="says 3 2-grams, but there are 2"):
        close(load(SMALL.replace("2=2", "2=3")).score("x"), -1.6 * LN10)


@pytest.mark.filterwarnings("ignore")
@given(randoms)
def test_damage_never_crashes(load, tmp_path, rng):
    data = bytearray(SMALL.encode())
    for place in rng.integers(len(data), size=3):
        data[place] = rng.choice(list(b"\n \\0-9x\xff"))
    try:
        assert not math.isnan(load(bytes(data)).score("x x"))
    except ValueError as error:
        assert str(error).startswith(str(tmp_path / "lm"))


@given(randoms)
def test_random_models_with_gaps(load, rng):
    order, words = int(rng.integers(1, 5)), ["<s>", "</s>", "a", "7", "c"]
    grams = [
        [g for g in itertools.product(words, repeat=n) if n == 1 or rng.random() < 0.3]
        for n in range(1, order + 1)
    ]
    text = "\\data\\\n" + "".join(f"ngram {n}={len(each)}\n" for n, each in enumerate(grams, 1))
    for n, each in enumerate(grams, 1):
        text += f"\\{n}-grams:\n"
        for gram in rng.permutation(each).tolist():
            back_off = f"{rng.normal():.3f}" if rng.random() < 0.6 else ""
            text += f"{-3 * rng.random():.3f} {' '.join(gram)} {back_off}\n"
    lm = load(text := text + "\\end\\\n")
    graph = lm.graph()
    for length in (0, 1, 3, 8):
        sentence = rng.choice(["a", "7", "c", "unknown"], length, p=[0.3, 0.3, 0.3, 0.1]).tolist()
        close([lm.score(sentence), composed(lm, graph, sentence)], by_definition(text, sentence))


@pytest.mark.parametrize(
    "name",
    [
        "cmuslm_header.lm.gz",
        "kaldi_missing_backoffs.arpa",
        "quicklm_turtle.lm",
        "srilm_empty_order.lm.gz",
    ],
)
def test_other_peoples_models(shared, name):
    lm, data = NgramLM.load(shared / "files" / name), (shared / "files" / name).read_bytes()
    text = (gzip.decompress(data) if name.endswith(".gz") else data).decode()
    words, graph = [word for word in lm.words.values() if word[0] != "<"], lm.graph()
    lines = [line.split() for line in text.splitlines()[-60:] if line[:1] == "-"]
    for sentence in [words[:5], words[::-7], *([w for w in line if w in words] for line in lines)]:
        close([lm.score(sentence), composed(lm, graph, sentence)], by_definition(text, sentence))


@pytest.mark.parametrize("name", ["lm_20k", "lm_72k"])
def test_against_kenlm(shared, name):
    lm = NgramLM.load(shared / "speech" / f"{name}.arpa.gz")
    graph = lm.graph()
    for case in json.loads((shared / "speech" / "expected.json").read_text())[name]:
        found = lm.score(case["text"].split()), composed(lm, graph, case["text"].split())
        assert abs(np.array(found) / LN10 - case["log10"]).max() < 1e-4
