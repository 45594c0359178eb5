import itertools
import math

import numpy as np
import pytest
from decoding import certain, model
from hypothesis import given
from reference import close, randoms

import gtnpy as gtn
from gtnpy.speech import Decoder, Lexicon, NgramLM, Tokens

TOKENS = Tokens(["_", "|", "A", "B"])
PIECES = Tokens(["_", "\u2581a", "b", "\u2581ab"])
WORDS = ["a", "b", "ab", "ba", "abb"]


def random_lm(rng):
    words = [*rng.permutation(WORDS)[:3].tolist(), "a"]
    return NgramLM.estimate([rng.choice(words, 3).tolist() for _ in range(6)] + [["ab"]], 3)


def by_enumeration(scores, tokens, lm, lm_weight, word_score):
    """The best score of each sentence, over every path of tokens."""
    best = {}
    for path in itertools.product(range(len(tokens)), repeat=len(scores)):
        written = "".join(tokens.texts[token] for token, _ in itertools.groupby(path))
        text = " ".join(written.lower().split())
        best[text] = max(best.get(text, -np.inf), scores[range(len(scores)), path].sum())
    totals = {}
    for text, acoustic in best.items():
        words = text.split()
        known = lm.score(words)
        for place, word in enumerate(words):
            if word not in lm:  # Its own probability gives way to the penalty.
                known += -15 - len(word) - conditional(lm, words[:place], word)
        totals[text] = acoustic + lm_weight * known + word_score * len(words)
    return totals


def conditional(lm, history, word):
    """From the model's graph, in which every node may accept."""
    graph = lm.graph()
    nodes = range(graph.num_nodes())
    arcs = (graph.src, graph.dst, graph.ilabels, graph.olabels, graph.weights_to_numpy())
    is_word = graph.ilabels != gtn.epsilon
    prefixes = gtn.Graph.from_arrays(
        *(each[is_word] for each in arcs), start=graph.start_nodes, accept=nodes
    )

    def score(words):
        labels = [lm.labels.get(each, lm.unknown_label) for each in words]
        return gtn.forward_score(gtn.compose(gtn.chain_graph(labels), prefixes)).item()

    return score([*history, word]) - score(history)


@pytest.mark.parametrize("tokens", [TOKENS, PIECES], ids=["letters", "pieces"])
@pytest.mark.parametrize("seed", range(12))
def test_every_sentence_has_its_best_score_before_and_after_rescoring(tokens, seed):
    rng = np.random.default_rng(seed)
    first, second = random_lm(rng), random_lm(rng)
    scores = np.log(rng.dirichlet(np.ones(4), seed % 5))
    decoder = Decoder(tokens, lm=first, lm_weight=0.7, word_score=1.5, beam=1000)
    lattice = decoder.word_lattice(scores, beam=1000)
    best = decoder.decode(scores)
    assert lattice.nbest(1)[0].text == best.text
    assert [word[:3] for word in lattice.nbest(1)[0].words] == [word[:3] for word in best.words]

    rescored = lattice.rescore(second, lm_weight=0.4, word_score=-1)
    for found, expected in (
        (lattice, by_enumeration(scores, tokens, first, 0.7, 1.5)),
        (rescored, by_enumeration(scores, tokens, second, 0.4, -1)),
        (
            rescored.rescore(first, lm_weight=0.7, word_score=1.5),
            by_enumeration(scores, tokens, first, 0.7, 1.5),
        ),
    ):
        totals = {each.text.lower(): each.score for each in found.nbest(1000)}
        assert totals.keys() == expected.keys()
        close([totals[text] for text in expected], list(expected.values()), 1e-4)


@given(randoms)
def test_arcs_agree_with_the_graph_and_with_the_best_sentence(rng):
    scores = np.log(rng.dirichlet(np.full(4, 0.3), rng.integers(12)) + 1e-9)
    decoder = Decoder(TOKENS, lm=random_lm(rng), beam=float(rng.uniform(0, 9)), hotwords=["bab"])
    lattice = decoder.word_lattice(scores)
    best = decoder.decode(scores)
    graph = lattice.graph
    close([arc.posterior for arc in lattice.arcs], gtn.arc_posteriors(graph).weights_to_numpy())
    assert [arc.text for arc in lattice.arcs] == [lattice.words.get(x, "") for x in graph.ilabels]

    path = [lattice.arcs[arc] for arc in gtn.origins(gtn.viterbi_path(graph), graph)]
    assert [arc[2:5] for arc in path if arc.text] == [word[:3] for word in best.words]
    close(sum(arc.acoustic_score for arc in path), best.acoustic_score)
    close(sum(arc.lm_score for arc in path), best.lm_score)
    close(gtn.viterbi_score(graph).item(), best.score)


def test_word_posteriors():
    lm = model({"a": 0.3, "b": 0.1})
    scores = certain(TOKENS, ["A", "|", "A/B", "_", "|"])
    spans = Decoder(TOKENS, lm=lm, lm_weight=1).word_lattice(scores).posteriors()
    odds = 3 * math.exp(-0.5)
    assert [span[:3] for span in spans] == [("A", 0, 1), ("A", 2, 3), ("B", 2, 3)]
    close([span.confidence for span in spans], [1, odds / (1 + odds), 1 / (1 + odds)])


def test_rescoring_by_a_function():
    lattice = Decoder(TOKENS).word_lattice(certain(TOKENS, ["A/B", "|", "A/B"]))
    calls = []

    def likes_a(sentences):
        calls.append(sentences)
        return np.array([sentence.count("A") for sentence in sentences])

    found = lattice.rescore(likes_a, lm_weight=1, n=3).nbest(9)
    assert calls[0][0] == "B B" and len(calls) == 1 and len(found) == 3
    assert found[-1].text == "B B" and found[0].lm_score == 1
    close(found[0].score, found[0].acoustic_score + 1)
    assert lattice.rescore(likes_a, lm_weight=1, share=0.4).nbest(1)[0].text == "B B"
    with pytest.raises(TypeError, match="must return a score for each"):
        lattice.rescore(len)


def test_words_that_share_a_token_are_spelt_out_and_rescored_apart():
    tokens = Tokens(["_", "今天很", "好", "号"])
    first = model({"今天": 0.2, "很": 0.2, "好": 0.1, "号": 0.1})
    second = model({"今天": 0.2, "很": 0.2, "好": 0.1, "号": 0.1}, {"很 好": 0.9})
    scores = certain(tokens, ["今天很", "好/号"])
    lattice = Decoder(tokens, lm=first).word_lattice(scores)
    assert "今天很" in lattice.words.values() and lattice.nbest(1)[0].text == "今天很号"
    rescored = lattice.rescore(second).nbest(1)[0]
    direct = Decoder(tokens, lm=second).decode(scores)
    assert rescored.text == direct.text == "今天很好"
    close(rescored.score, direct.score)


def test_a_search_that_cannot_end():
    tokens = Tokens(["_", "t", "u"])
    decoder = Decoder(tokens, lexicon=Lexicon({"two": [("t", "u")]}))
    (found,) = decoder.word_lattice(certain(tokens, "t", -np.inf)).nbest(2)
    assert (found.text, found.complete) == ("t", False)


def test_rescoring_by_the_same_model_keeps_the_penalty_for_a_word_outside_the_lexicon():
    lm = NgramLM.estimate(["a ab", "a ba"])
    lexicon = Lexicon({"a": [("A",)], "ab": [("A", "B")]})
    lattice = Decoder(TOKENS, lm=lm, lexicon=lexicon).word_lattice(certain(TOKENS, "A|BA"), beam=40)
    before, after = lattice.nbest(3), lattice.rescore(lm).nbest(3)
    assert [each.text for each in before] == [each.text for each in after]
    close([each.score for each in after], [each.score for each in before], 1e-5)


def test_a_lattice_of_letters_without_spaces_takes_a_model_of_those():
    tokens = Tokens(["_", *"我们今天去公园你好"])
    text = "我们今天去公园。你好。今天你去。"
    larger = NgramLM.estimate(text, 4)
    lattice = Decoder(tokens, lm=NgramLM.estimate(text, 2)).word_lattice(
        certain(tokens, "我们今天去")
    )
    close(lattice.rescore(larger).nbest(1)[0].lm_score, larger.score("我们今天去"), 1e-5)
    with pytest.raises(ValueError, match="this lattice has letters"):
        lattice.rescore(NgramLM.estimate([["我们", "今天", "公园"]]))
    with pytest.raises(TypeError, match="one number for each sentence"):
        lattice.rescore(lambda sentences: [None] * len(sentences))
