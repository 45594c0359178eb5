import itertools
import pickle

import numpy as np
import pytest
from decoding import certain
from hypothesis import given
from reference import close, randoms

import gtnpy as gtn
from gtnpy.speech import Decoder, Lexicon, NgramLM, Tokens

PHONES = Tokens(["_", "p", "q", "r"])
LETTERS = Tokens(["_", "|", *"ABCDEFGHIJKLMNOPQRSTUVWXYZ"])


def spoken(text):
    return certain(
        LETTERS, [frame for letter in text.replace(" ", "|") for frame in (letter, "_")], -6
    )


def random_grammar(rng):
    """With epsilons, cycles, several starts, and arcs of one node that share a word."""
    size = int(rng.integers(1, 6))
    src, dst = rng.integers(size, size=(2, 12))
    labels = rng.integers(-1, 4, 12)
    nodes = rng.integers(size, size=4).tolist()
    return gtn.Graph.from_arrays(
        src,
        dst,
        labels,
        labels,
        -rng.random(12),
        start=sorted(set(nodes[:2])),
        accept=sorted(set(nodes[2:])),
    )


@given(randoms)
def test_a_wide_beam_is_the_fully_composed_graph(rng):
    spellings = [tuple(rng.choice(list("pqr"), rng.integers(1, 3)).tolist()) for _ in range(5)]
    lexicon = Lexicon(list(zip("uvwxu", spellings, strict=True)))
    words = dict(enumerate("uvwx"))
    grammar = random_grammar(rng)
    if rng.random() < 0.4:
        lm = NgramLM.estimate([rng.choice(list("uvwx"), 3).tolist() for _ in range(4)], 3)
        words = lm.words
        grammar = lm.graph(rng.choice([gtn.epsilon, gtn.failure]))
    elif not (gtn.connect(grammar).ilabels >= 0).any():
        return
    scores = np.log(rng.dirichlet(np.ones(4), rng.integers(7)))
    spelling = gtn.compose(gtn.criterion.ctc_topology(4, 0), lexicon.graph(PHONES, words=words))
    everything = gtn.compose(
        gtn.compose(gtn.emissions_graph(scores), spelling), gtn.scale(grammar, 0.7)
    )
    expected = gtn.viterbi_score(everything, allow_cycles=True).item()

    decoder = Decoder(PHONES, lexicon=lexicon, grammar=grammar, words=words, lm_weight=0.7)
    best = decoder.decode(scores, beam=1000)
    assert best.complete == (expected > -np.inf)
    if best.complete:
        close(best.score, expected, 1e-4)
        close(best.score, best.acoustic_score + 0.7 * best.lm_score, 1e-4)


def test_commands_have_the_spans_of_free_decoding():
    decoder = Decoder(LETTERS, grammar=["Turn left.", "Turn right!", "turn off the lights", "Stop"])
    scores = spoken("TURN RIGHT")
    assert decoder.decode(scores).words == Decoder(LETTERS).decode(scores).words
    assert pickle.loads(pickle.dumps(decoder)).decode(spoken("TURN LIFT")).text == "TURN LEFT"
    assert [each.text for each in decoder.nbest(scores, 2)] == ["TURN RIGHT", "TURN LEFT"]
    assert decoder.word_lattice(scores).nbest(1)[0].text == "TURN RIGHT"
    assert decoder.decode(scores, hotwords={"left": 50}).text == "TURN LEFT"


def test_a_class_of_many_names_that_begin_alike():
    surnames = ["".join(letters) for letters in itertools.product("BDFGKLMNPRST", repeat=3)]
    words = ["call", "NAME", "now", "john", *surnames]
    names = gtn.union([gtn.chain_graph([3, label]) for label in range(4, len(words))])
    grammar = gtn.closure(gtn.replace(gtn.chain_graph([0, 1, 2]), {1: names}))
    decoder = Decoder(LETTERS, grammar=grammar, words=words, max_active=20)
    text = "CALL JOHN TSR NOW CALL JOHN MMB NOW"
    assert decoder.decode(spoken(text)).text == text


def test_word_pieces_in_any_split():
    tokens = Tokens(["_", "\u2581li", "ghts", "ght", "s", "\u2581on", "\u2581off", "\u2581an"])
    decoder = Decoder(tokens, grammar=["lights on", "lights off"])
    assert (
        decoder.decode(certain(tokens, ["\u2581li", "ght", "s", "\u2581on/\u2581an"])).text
        == "lights on"
    )


def test_a_word_that_cannot_be_spelt_is_named():
    with pytest.warns(UserWarning, match="such as '911'"):
        Decoder(LETTERS, grammar=["call 911", "call home"])


LOOP = gtn.Graph.from_arrays(
    [0, 0], [0, 1], [gtn.epsilon, 0], weights=[1.0, 0], start=[0], accept=[1]
)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grammar": gtn.chain_graph([0])}, "words= must name its labels"),
        ({"grammar": gtn.chain_graph([5]), "words": ["a"]}, "no word for the grammar's label 5"),
        ({"grammar": []}, "accepts no words"),
        ({"grammar": "stop"}, "a Graph or a list of sentences"),
        ({"grammar": LOOP, "words": ["a"]}, "cycle of epsilon arcs"),
        ({"grammar": ["a"], "lm": NgramLM.estimate("a")}, "takes the place of lm"),
        ({"grammar": ["stop"], "hotwords": ["go"]}, "'go', which is not in the grammar"),
        ({"words": ["a"]}, "names the labels of a graph"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Decoder(LETTERS, **options)


def test_a_sentence_is_read_as_it_is_said():
    decoder = Decoder(LETTERS, grammar=["Turn on the Wi-Fi. [click]", "Stop."])
    best = decoder.decode(spoken("TURN ON THE WI FI"))
    assert (best.text, best.complete) == ("TURN ON THE WI FI", True)


def test_a_sentence_that_cannot_be_spelt_does_not_trap_the_search():
    with pytest.warns(UserWarning, match="'10'"):
        decoder = Decoder(LETTERS, grammar=["go on and on 10 times", "go"], beam=400)
    best = decoder.decode(spoken("GO ON AND ON"))
    assert (best.text, best.complete) == ("GO", True)


def test_a_label_named_eps_is_epsilon():
    decoder = Decoder(LETTERS, grammar=gtn.chain_graph([1, 0, 2]), words=["<eps>", "go", "on"])
    assert decoder.decode(spoken("GO ON")).text == "GO ON"


def test_tokens_that_have_a_hyphen_keep_it():
    tokens = Tokens([*LETTERS, "-"], blank=0)
    assert "PEUT-ETRE" in Decoder(tokens, grammar=["peut-etre", "non"]).words.values()
