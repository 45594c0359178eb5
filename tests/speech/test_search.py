"""Neither bonuses nor closed vocabularies derail the search."""

import itertools
import pickle
import random

import numpy as np
import pytest
from decoding import certain, model
from hypothesis import given
from reference import EPS, close, randoms

import gtnpy as gtn
from gtnpy.speech import Decoder, Lexicon, NgramLM, Tokens, word_errors

TOKENS = Tokens(["_", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ'"])


def frames(text):
    return certain(TOKENS, text.split())


@given(randoms)
def test_hotwords_against_every_path(rng):
    tokens = Tokens(["_", "|", "a", "b"])
    phrases = {" ".join(rng.choice(["a", "b", "ab"], rng.integers(1, 4))) for _ in range(4)}
    bonuses = {phrase: float(rng.normal(1, 3)) for phrase in sorted(phrases)}
    scores = np.log(rng.dirichlet(np.ones(4), 5))

    def total(path):
        words = (
            "".join(tokens[t] for t, _ in itertools.groupby(path) if t).replace("|", " ").split()
        )
        runs = [" ".join(words[i:j]) for i, j in itertools.combinations(range(len(words) + 1), 2)]
        return scores[range(5), path].sum() + sum(bonuses.get(run, 0) for run in runs)

    best = max(map(total, itertools.product(range(4), repeat=5)))
    close(Decoder(tokens, beam=99).decode(scores, hotwords=bonuses).score, best)


@given(randoms)
def test_a_partial_match_never_prunes_the_best_path(rng):
    scores = np.full((30, len(TOKENS)), -np.inf)
    scores[:, :5] = 2 * rng.normal(size=(30, 5))
    decoder = Decoder(TOKENS, beam=3, max_active=2)
    unfinished = dict.fromkeys(["a z", "ab a z", "cab z", "bz"], 80)
    assert decoder.decode(scores, hotwords=unfinished) == decoder.decode(scores)


@pytest.mark.parametrize("lm", [None, model({"the": 0.3, "then": 0.3, "ends": 0.1, "vague": 0.1})])
def test_only_a_whole_phrase_earns_its_bonus(lm):
    decoder = Decoder(TOKENS, lm=lm)
    for text in ("T H E N", "T H E |/N", "H/V A G U E"):
        plain = decoder.decode(frames(text))
        found = decoder.decode(frames(text), hotwords=["the ends", "The Hague"])
        assert found.text == plain.text
        close(found.score, plain.score)
    spoken = frames("T H E | H/V A G U E")
    assert decoder.decode(spoken).text == "THE VAGUE"
    assert decoder.decode(spoken, hotwords=["The Hague"]).text == "THE HAGUE"


def test_each_phrase_has_its_own_bonus():
    decoder = Decoder(TOKENS, hotwords={"cat": 0.4, "dog": 0.6, "a": -1})
    scores = frames("C A T/P | D O G/T | O/A")
    assert decoder.decode(scores).text == "CAP DOG O"
    assert decoder.decode(scores, hotwords=[]).text == "CAP DOT A"
    assert decoder.nbest(scores, 2, hotwords="cat")[0].text == "CAT DOT A"
    stream = pickle.loads(pickle.dumps(decoder)).stream(hotwords=["cat"])
    stream.feed(scores)
    assert stream.finish().text == "CAT DOT A"
    with pytest.raises(ValueError, match="hotwords, item 0, must be finite"):
        Decoder(TOKENS, hotwords={"a": np.nan})


def test_a_share_keeps_a_phrase_alive_beyond_the_beam():
    scores = frames("K A/X T/X E/X | L/X")
    scores[[1, 2, 3, 5], [TOKENS.index(letter) for letter in "ATEL"]] = -2.5
    assert Decoder(TOKENS, hotwords={"kate l": 14}).decode(scores).text == "KATE L"


@pytest.mark.parametrize("closed", [False, True])
def test_hotwords_as_people_type_them(closed):
    lm = model({"rose": 0.3, "we": 0.3, "by": 0.3})
    decoder = Decoder(TOKENS, lm=lm, hotwords=["José", "Wi-Fi", " "], closed=closed)
    assert decoder.decode(frames("J/R O S E")).text == "JOSÉ"
    assert decoder.decode(frames("W I/E F/B I/Y")).text == "WI-FI"
    assert decoder.decode(frames("W I/E | F/B I/Y")).text == "WI FI"


def test_a_hotword_among_homophones():
    tokens = Tokens(["_", "T", "UW", "M", "IY"])
    lexicon = Lexicon({"two": ["T UW"], "too": ["T UW"], "me": ["M IY"]})
    decoder = Decoder(tokens, lm=model({"two": 0.6, "too": 0.1, "me": 0.2}), lexicon=lexicon)
    scores = certain(tokens, ["T", "UW", "M", "IY", "T", "UW"])
    assert decoder.decode(scores, hotwords=["Me too"]).text == "two me too"
    with pytest.raises(ValueError, match="'tea', which is not in the lexicon"):
        decoder.decode(scores, hotwords=["tea"])


def test_lattices_name_the_decoders_own_hotwords():
    decoder = Decoder(TOKENS, lm=model({"a": 0.5, "an": 0.1}), hotwords=["cat"])

    def words(**options):
        path = gtn.viterbi_path(decoder.lattice(frames("C A T | D O G"), **options))
        return [decoder.words[label] for label in path.olabels if label != EPS]

    assert words() == ["CAT", "<unk>"]
    assert words(hotwords=["dog"]) == ["<unk>", "<unk>"]


def test_a_lattice_holds_an_incomplete_result():
    tokens = Tokens(["_", "t", "u"])
    decoder = Decoder(tokens, lexicon=Lexicon({"two": ["t u"]}))
    scores = certain(tokens, "tut", -np.inf)
    assert decoder.decode(scores).text == "two t"
    assert gtn.viterbi_path(decoder.lattice(scores)).labels_to_list() == [1, 2, 1]


@pytest.fixture(scope="module")
def small_model(shared):
    folder = shared / "speech"
    options = {"lm_weight": 0.43, "word_score": 2, "unknown_score": -20}
    lm = NgramLM.load(folder / "lm_20k.arpa.gz")
    return lambda **more: Decoder(folder / "vocab.json", lm=lm, **options, **more)


def test_an_unspoken_hotword_on_real_speech(shared, small_model):
    scores = np.load(shared / "speech/noisy/librivox-0870.npy")
    found = small_model().decode(scores, hotwords={"thessaloniki": 10})
    assert found == small_model().decode(scores) and round(found.score) == -63


def test_a_closed_vocabulary_gets_past_an_unknown_word(shared, small_model):
    decoder = small_model(closed=True)
    scores = np.load(shared / "speech/clean/librivox-0920.npy")
    assert round(decoder.decode(scores).score) == -36
    assert "HE MIGHT HAVE BEEN MADE STILL MORE" in decoder.decode(scores, beam=6).text
    scores = np.load(shared / "speech/clean/librivox-0930.npy")
    for beam in (None, 6):
        best = gtn.viterbi_score(decoder.lattice(scores, beam=beam)).item()
        close(best, decoder.decode(scores, beam=beam).score, 1e-3)


@pytest.mark.parametrize(
    ("name", "kind", "tokens", "lm", "most"),
    [
        ("calls", "letters", "vocab.json", "calls/corpus_3gram.arpa.gz", 35.8),
        ("calls", "pieces", "pieces.txt", "calls/corpus_3gram.arpa.gz", 17.5),
        ("books", "letters", "vocab.json", "lm_72k.arpa.gz", 5.2),
    ],
)
def test_error_rates_with_the_defaults(shared, name, kind, tokens, lm, most):
    folder = shared / "speech"
    lines = (folder / name / "transcripts.txt").read_text().splitlines()
    truths = dict(line.split(" ", 1) for line in lines)
    with np.load(folder / name / f"{kind}.npz") as archive:
        emissions = [archive[key] for key in truths]
    spoken = " ".join(truths.values()).lower().split()
    decoder = Decoder(folder / tokens, lm=folder / lm)

    def rate(**options):
        texts = [decoder.decode(scores, **options).text for scores in emissions]
        return 100 * sum(map(word_errors, truths.values(), texts)) / len(spoken)

    assert rate() <= most
    listed = NgramLM.load(folder / "lm_72k.arpa.gz").labels.keys() - set(spoken)
    unspoken = sorted(word for word in listed if word.isalpha() and len(word) > 5)
    draws = [random.Random(seed).sample(unspoken, 200) for seed in range(3)]
    assert np.mean([rate(hotwords=dict.fromkeys(words, 10)) for words in draws]) <= rate() + 0.3


@pytest.mark.parametrize("blank", [-4, -6, -8, -10])
def test_the_beginning_of_a_long_word_does_not_swallow_the_rest(blank):
    lm = model({"datenverarbeitungsanlage": 1e-3, "die": 0.1, "ist": 0.05, "wichtig": 0.01})
    text = "DIE DATENVERARBEITUNG IST WICHTIG"
    scores = certain(TOKENS, "_".join(text.replace(" ", "|")))
    scores[:, 0] = np.maximum(scores[:, 0], blank)
    decoder = Decoder(TOKENS, lm=lm)
    assert decoder.decode(scores).text == text
    close(decoder.decode(scores).score, decoder.decode(scores, beam=40).score)
