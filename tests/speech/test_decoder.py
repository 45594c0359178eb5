import itertools
import math
import pickle

import numpy as np
import pytest
from decoding import certain, model
from hypothesis import given
from hypothesis import strategies as st
from reference import EPS, close, described, gradient, make, random_graph, randoms

import gtnpy as gtn
from gtnpy.speech import Decoder, Lexicon, Tokens, word_errors

LETTERS = Tokens(["_", "|", "A", "B", "C"])


@given(randoms)
def test_a_wide_beam_is_the_fully_composed_graph(rng):
    tokens, words = Tokens(["_", "p", "q", "r"]), ["u", "v", "w", "x"]
    lexicon = Lexicon(
        [(w, tuple(rng.choice(list("pqr"), rng.integers(1, 4)).tolist())) for w in [*words, "u"]]
    )
    pairs = [
        " ".join(pair)
        for pair in itertools.product(["<s>", *words], [*words, "</s>"])
        if rng.random() < 0.4
    ]
    lm = model(
        {w: rng.uniform(0.05, 0.5) for w in words}, {pair: rng.uniform(0.01, 0.9) for pair in pairs}
    )
    scores = np.log(rng.dirichlet(np.ones(4), rng.integers(8)))
    grammar = gtn.scale(lm.graph(), 0.7)
    grammar.set_weights(grammar.weights_to_numpy() + 1.5 * (grammar.olabels >= 0))
    spelling = gtn.compose(gtn.criterion.ctc_topology(4, 0), lexicon.graph(tokens, words=lm.words))
    everything = gtn.compose(gtn.emissions_graph(scores), gtn.compose(spelling, grammar))

    decoder = Decoder(tokens, lm=lm, lexicon=lexicon, beam=1000)
    weights = {"lm_weight": 0.7, "word_score": 1.5}
    best, lattice = decoder.decode(scores, **weights), decoder.lattice(scores, **weights)
    close([best.score, gtn.viterbi_score(lattice).item()], gtn.viterbi_score(everything).item())
    close(gtn.forward_score(lattice).item(), gtn.forward_score(everything).item())
    close(best.lm_score, lm.score(best.text))
    close(best.score, best.acoustic_score + 0.7 * best.lm_score + 1.5 * len(best.words))
    found = decoder.nbest(scores, 4, **weights)
    assert found[0] == best and len({each.text for each in found}) == len(found)
    sentences = gtn.remove_epsilon(gtn.project_output(everything), semiring="tropical")
    expected = gtn.nbest(gtn.determinize(sentences, semiring="tropical"), 4)
    close([each.score for each in found], [chain.weights_to_numpy().sum() for chain in expected])


def test_homophones_and_an_unfinished_word():
    tokens = Tokens(["_", "t", "u"])
    lexicon = Lexicon({"two": [("t", "u")], "too": [("t", "u")]})
    decoder = Decoder(tokens, lm=model({"TWO": 0.6, "TOO": 0.3}), lexicon=lexicon, lm_weight=1)
    first, second = decoder.nbest(certain(tokens, "tu"), 2)
    assert (first.text, second.text, first.complete) == ("two", "too", True)
    close(first.score - second.score, math.log(2))
    for closed in (
        Decoder(tokens, lexicon=lexicon),
        Decoder(["_", "t", "u", "|"], lexicon=lexicon, closed=True),
    ):
        found = closed.decode(certain(closed.tokens, "t", -np.inf))
        assert (found.text, found.complete) == ("t", False)
    with pytest.raises(ValueError, match="shares no word"):
        Decoder(tokens, lm=model({"three": 0.5}), lexicon=lexicon)


def test_word_pieces():
    tokens = Tokens(["_", "▁he", "llo", "▁yo", "l", "lo"])
    for lm in (None, model({"hello": 0.3, "yo": 0.3})):
        found = Decoder(tokens, lm=lm).decode(
            certain(tokens, ["_", "▁he", "llo", "llo", "_", "▁yo"])
        )
        assert [word[:3] for word in found.words] == [("hello", 1, 4), ("yo", 5, 6)]
    assert (
        Decoder(tokens, lm=lm, closed=True).decode(certain(tokens, ["▁he", "l", "lo"])).text
        == "hello"
    )


def test_a_blank_after_the_tokens():
    assert Decoder(Tokens(["a", "<pad>"], blank=2)).decode(20 * np.eye(3)[[0, 2, 0]]).text == "aa"


def test_unknown_words_and_hotwords():
    lm, scores = model({"ab": 0.4, "a": 0.4}), certain(LETTERS, "|AB||CA_A|A")
    found = Decoder(LETTERS, lm=lm).decode(scores)
    assert [word[:3] for word in found.words] == [("AB", 1, 3), ("CAA", 5, 9), ("A", 10, 11)]
    assert "CAA" not in Decoder(LETTERS, lm=lm, closed=True).decode(scores).text
    doubtful = np.logaddexp(certain(LETTERS, "AB"), certain(LETTERS, "AC") + 1)
    assert Decoder(LETTERS, lm=lm).decode(doubtful).text == "AB"
    assert Decoder(LETTERS, lm=lm, hotwords=["ac"]).decode(doubtful).text == "AC"
    assert [each.text for each in Decoder(LETTERS).nbest(doubtful, 2)] == ["AC", "AB"]
    beyond_the_beam = np.logaddexp(certain(LETTERS, "AB"), certain(LETTERS, "AC") + 3)
    assert len(Decoder(LETTERS, beam=2, max_active=10**7).nbest(beyond_the_beam, 2)) == 2
    with pytest.raises(ValueError, match="'z', which these tokens cannot spell"):
        Decoder(LETTERS, hotwords=["z"])


def test_a_lexicon_sets_the_case_and_takes_new_hotwords():
    lexicon, doubtful = (
        Lexicon({"ab": [("A", "B", "|")]}),
        np.logaddexp(certain(LETTERS, "AB"), certain(LETTERS, "AC")),
    )
    assert Decoder(LETTERS, lexicon=lexicon).decode(certain(LETTERS, "AB|CC")).text == "ab c"
    assert Decoder(LETTERS, lexicon=lexicon, hotwords=["Ac"]).decode(doubtful).text == "ac"
    with pytest.warns(UserWarning, match="'<pad>', at index 0, looks like it"):
        Decoder(Tokens(["<pad>", "a"], blank=1))


def test_emissions_in_any_form():
    decoder, scores = Decoder(LETTERS), certain(LETTERS, "AB|C", -5.2)
    logs = scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
    for given_as in (
        logs,
        logs.round().astype(int),
        np.asfortranarray(logs, np.float32),
        scores + 7,
        [logs],
        gtn.emissions_graph(logs),
    ):
        assert decoder.decode(given_as).text == "AB C"
    close(decoder.decode(scores + 7).score, logs.max(axis=1).sum())
    wrong = {
        "holds probabilities": np.exp(logs),
        "4 columns, but there are 5 tokens; it looks transposed": logs.T,
    }
    for message, emissions in (
        wrong | {r"NaN or \+inf in frame 0": logs * np.nan, "frames x tokens": logs[0]}
    ).items():
        with pytest.raises(ValueError, match=message):
            decoder.decode(emissions)
    assert decoder.decode(logs[:0]).text == "" and decoder.decode(np.zeros((50, 5))).complete


@given(randoms)
def test_streams_end_like_one_call(rng):
    decoder = Decoder(
        LETTERS, lm=model({"ab": 0.2, "a": 0.3, "cab": 0.1}), beam=rng.choice([2, 6, 15])
    )
    scores = (3 * rng.normal(size=(rng.choice([20, 900]), 5))).astype(np.float32)
    stream = pickle.loads(pickle.dumps(decoder)).stream()
    for chunk in np.split(scores, np.sort(rng.integers(len(scores), size=5))):
        stream.feed(chunk)
        assert not stream.partial().complete
    assert stream.finish() == stream.partial() == decoder.decode(scores)
    with pytest.raises(RuntimeError, match="finished"):
        stream.feed(scores)


def test_a_stream_of_silence_takes_no_more_memory():
    stream = Decoder(LETTERS, lm=model({"ab": 0.2, "a": 0.3})).stream()
    for _ in range(100):
        stream.feed(certain(LETTERS, "_" * 1000, -4))
    assert len(stream._search.memory.back_pointers) <= 1024


def test_a_lattice_is_differentiable():
    decoder = Decoder(LETTERS, lm=model({"ab": 0.2, "a": 0.3}), beam=100)
    emissions = gtn.emissions_graph(np.random.default_rng(0).normal(size=(4, 5)))
    assert gtn.gradcheck(lambda e: gtn.forward_score(decoder.lattice(e)), [emissions])
    labels = gtn.viterbi_path(decoder.lattice(certain(LETTERS, "AB|C"))).labels_to_list(False)
    assert [decoder.words[label] for label in labels if label != EPS] == ["AB", "<unk>"]


@given(randoms, st.sampled_from([0, 1]))
def test_the_pruned_product(rng, side):
    graph = random_graph(rng, nodes=5, arcs=14, labels=4, cyclic=True)
    operands = [gtn.emissions_graph(rng.normal(size=(rng.integers(5), 3)).astype("f")), graph][
        :: 1 - 2 * side
    ]
    exact = gtn.compose(*operands)
    assert gtn.isomorphic(gtn.compose(*operands, beam=1000), exact)
    narrow = gtn.intersect(*operands, beam=0.5)
    assert {p[:3] for p in described(narrow)} <= {p[:3] for p in described(exact)}
    assert bool(narrow.num_nodes()) == bool(exact.num_nodes())
    gtn.backward(gtn.forward_score(narrow))
    close(
        gradient(operands[side]).sum(), (operands[side].num_nodes() - 1) * bool(exact.num_nodes())
    )


def test_the_pruned_product_prunes_and_refuses():
    emissions, loops = (
        gtn.emissions_graph(certain(LETTERS, "AB" * 500)),
        gtn.criterion.ctc_topology(5, 0),
    )
    assert gtn.compose(emissions, loops, beam=5).num_nodes() == 1001
    with pytest.raises(ValueError, match="one of the graphs to be emissions"):
        gtn.intersect(loops, loops, beam=5)
    with pytest.raises(ValueError, match="positive weight"):
        gtn.intersect(emissions, make([(0, 0, EPS, 1.0)]), beam=5)


def test_word_errors():
    assert [
        word_errors("a b c", other) for other in ("A B C", "", "x a b c y", "a c", "c b a")
    ] == [0, 3, 2, 1, 2]


def test_real_speech_on_threads(shared):
    folder = shared / "speech"
    truths = dict(
        line.split(" ", 1) for line in (folder / "transcripts.txt").read_text().splitlines()
    )

    def errors(kind, lm):
        decoder = Decoder(folder / "vocab.json", lm=lm and folder / lm)
        found = gtn.parallel_map(
            lambda name: decoder.decode(np.load(folder / kind / f"{name}.npy")), truths
        )
        return sum(
            word_errors(truth, each.text)
            for truth, each in zip(truths.values(), found, strict=True)
        )

    assert (errors("clean", None), errors("noisy", None)) == (3, 31)
    assert errors("clean", "lm_20k.arpa.gz") <= 3
    assert errors("noisy", "lm_72k.arpa.gz") <= 28
