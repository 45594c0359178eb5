import importlib
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from decoding import certain
from hypothesis import given
from reference import close, randoms

from gtnpy.speech import Tokens, align
from gtnpy.speech.alignment import band_search, mismatch, states
from gtnpy.speech.alignment.greedy import GreedyPath
from gtnpy.speech.emissions import read_frames
from gtnpy.speech.text.spelling import Speller
from gtnpy.speech.text.words import split_words

DATA = files("gtnpy") / "data"
TOKENS = Tokens.load(DATA / "vocab.json")
TEXTS = dict(line.split(" ", 1) for line in (DATA / "transcripts.txt").read_text().splitlines())
NAMES = ["cards-005", "librivox-0880", "misc-goforward"]
UNSPOKEN = "nobody ever read this line aloud"


def recording(names):
    return np.concatenate([np.load(DATA / f"{name}.npy") for name in names])


def places(words):
    return [(word.start, word.end) for word in words if word.spoken]


SCORES = recording(NAMES)
SENTENCES = [TEXTS[name] for name in NAMES]
TRUE = align(SCORES, " ".join(SENTENCES), TOKENS, exact=True)


def test_a_true_text_is_aligned_as_by_the_exact_search():
    assert align(SCORES, " ".join(SENTENCES), TOKENS) == TRUE


@pytest.mark.parametrize("separator", [" ", "\n", ". "])
@pytest.mark.parametrize("place", range(4))
def test_an_unspoken_sentence_moves_nothing(separator, place):
    found = align(
        SCORES, separator.join([*SENTENCES[:place], UNSPOKEN, *SENTENCES[place:]]), TOKENS
    )
    unspoken = [word for word in found.words if not word.spoken]
    assert [word.text.rstrip(".") for word in unspoken] == UNSPOKEN.split()
    assert {(word.end - word.start, word.confidence) for word in unspoken} == {(0, 0)}
    assert (places(found.words), found.unmatched) == (places(TRUE.words), [])
    edges = [edge for word in found.words for edge in (word.start, word.end)]
    assert edges == sorted(edges)


@pytest.mark.parametrize("separator", [" ", "\n"])
@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("instead", [[], [UNSPOKEN]])
def test_speech_that_the_text_lacks_is_reported(separator, place, instead):
    text = separator.join([*SENTENCES[:place], *instead, *SENTENCES[place + 1 :]])
    found = align(SCORES, text, TOKENS)
    first = len(" ".join(SENTENCES[:place]).split())
    stop = first + len(SENTENCES[place].split())
    assert places(found.words) == places(TRUE.words[:first] + TRUE.words[stop:])
    expected = SENTENCES[place], TRUE.words[first].start, TRUE.words[stop - 1].end
    assert [span[:3] for span in found.unmatched] == [expected]


@pytest.mark.parametrize("place", [0, 5, 21])
def test_a_number_that_nobody_says(place):
    words = " ".join(SENTENCES).split()
    found = align(SCORES, [*words[:place], "1984", *words[place:]], TOKENS)
    assert not found.words[place].spoken
    assert places(found.words) == places(TRUE.words)


def test_a_number_in_an_unspoken_sentence_takes_no_speech():
    unspoken = "nobody ever read 1984 quite so quickly"
    found = align(SCORES, "\n".join([SENTENCES[0], unspoken, SENTENCES[2]]), TOKENS)
    assert " ".join(word.text for word in found.words if not word.spoken) == unspoken
    assert [span.text for span in found.unmatched] == [SENTENCES[1]]


def test_a_wholly_wrong_text():
    found = align(SCORES, UNSPOKEN, TOKENS)
    assert (places(found.words), found.tokens) == ([], [])
    assert [span.text for span in found.unmatched] == [" ".join(SENTENCES)]
    assert not align(SCORES[:0], "go", TOKENS).words[0].spoken


def test_confidence_is_low_beside_blanks_that_the_frames_deny():
    tokens = Tokens(["_", "a", "b", "|"])
    found = align(certain(tokens, "a|bbb|_b_|a"), "a b a", tokens, exact=True)
    assert [word.confidence > 0.5 for word in found.words] == [True, False, False]
    (word,) = align(certain(tokens, "abba"), "aa", tokens, exact=True).words
    close(word.confidence, np.exp(-10))


def test_neighbouring_wildcards_divide_at_words():
    scores = recording(["cards-005"])
    true = places(align(scores, TEXTS["cards-005"], TOKENS).words)
    found = align(scores, "8 of spades 4 % ♣ 7 of hearts", TOKENS).words
    assert places(found) == true
    assert [word.confidence > 0.5 for word in found[:7]] == [True] * 3 + [False] * 4
    found = align(scores, "eight of spades [cough] 4 of clubs seven of hearts", TOKENS).words
    assert places(found[4:]) == true[3:]
    assert true[2][1] <= found[3].start < found[3].end <= true[3][0]


@pytest.mark.parametrize("before", [0, 1])
def test_a_skip_longer_than_the_first_band(before):
    text = [*SENTENCES[:before], *[UNSPOKEN] * 120, *SENTENCES[before:], *[UNSPOKEN] * 120]
    scores = np.vstack((SCORES, np.tile(SCORES[-1], (200, 1))))
    assert places(align(scores, " ".join(text), TOKENS).words) == places(TRUE.words)


def best_score(graph, table):
    """By relaxing every arc, with no band and no blocks."""
    labels = np.array(graph.labels)
    totals = np.where(np.arange(len(labels)) == 0, 0.0, -np.inf)
    for step, row in enumerate(table):
        before = totals
        totals = np.full(len(labels), -np.inf) if step else before
        for source, target, score in zip(*graph.arcs(), strict=True):
            takes_frame = labels[target] >= states.FILLER
            if step or not takes_frame:
                total = (before if takes_frame else totals)[source] + score + row[labels[target]]
                totals[target] = max(totals[target], total)
    return totals[graph.accepting].max()


@given(randoms)
def test_the_search_in_blocks_finds_a_best_path(rng):
    tokens = Tokens(["_", "|", "a", "b"])
    words = split_words(" ".join(rng.choice(["a", "ab", "bba.", "*", "7"], rng.integers(5))))
    greedy = GreedyPath(read_frames(rng.normal(0, 30, (rng.integers(80), 4)), tokens), tokens)
    graph = mismatch.LenientStates(words, Speller(tokens, None).stretches(words), tokens)
    path = band_search.lenient_path(graph, greedy)
    # A column for each token, and then, to be indexed from the end, the labels that are none.
    others = [mismatch.filler_scores(greedy), greedy.wildcard_scores()]
    frames = np.column_stack((greedy.frames.scores, np.zeros((len(path), 2)), *others))
    table = np.vstack((np.zeros(8), frames))
    table[:, states.SWITCH] = mismatch.switch_scores(greedy)
    best = best_score(graph, table)
    # Held to the path's own labels, the best score must be the same.
    on_path = np.array(graph.labels)[path]
    for label in (0, 1, 2, 3, states.FILLER, states.ANYTHING):
        table[1:][on_path != label, label] = -np.inf
    close(best_score(graph, table), best, 1e-9)


@pytest.mark.parametrize("kind", ["clean", "noisy", "tune1", "tune2"])
def test_a_true_text_is_followed_through_noise(shared, kind):
    for line in (shared / "speech/transcripts.txt").read_text().splitlines():
        name, text = line.split(" ", 1)
        scores = np.load(shared / "speech" / kind / f"{name}.npy")
        assert align(scores, text, TOKENS) == align(scores, text, TOKENS, exact=True)


def test_a_first_word_is_not_taken_from_the_speech_before(shared):
    scores = np.vstack(
        [np.load(shared / f"speech/clean/librivox-{n}.npy") for n in ("0870", "0930")]
    )
    found = align(scores, TEXTS["librivox-0930"], TOKENS)
    assert (found.words[0].start, len(found.unmatched)) == (368, 1)
    assert align(scores, TEXTS["librivox-0930"], TOKENS, exact=True).words[0].confidence < 0.1


def test_numbers_in_a_row(shared):
    scores = np.load(shared / "speech/clean/misc-numbers.npy")
    true = places(align(scores, "thirty three four or six ninety two", TOKENS).words)
    found = align(scores, "33, 4, 6, 92.", TOKENS).words
    assert (found[0][1:3], found[3][1:3]) == ((true[0][0], true[1][1]), (true[5][0], true[6][1]))
    assert (found[1].start, found[2].end) == (true[2][0], true[4][1])
    assert max(word.confidence for word in found) <= 0.5


@pytest.mark.parametrize(
    ("name", "kind", "in_place"),
    [("books", "letters", 99), ("calls", "letters", 95.5), ("calls", "pieces", 96)],
)
def test_a_long_recording_with_both_faults(shared, monkeypatch, name, kind, in_place):
    """With letters, the calls are at 96% over many draws, and a few vary round that."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    trial = importlib.import_module("benchmarks.alignment").Recording(name, kind)
    found = np.mean([trial.scores(seed, " ")[:2] for seed in range(1, 6)], axis=0)
    assert found[0] >= in_place
    assert found[1] >= 90


@pytest.mark.parametrize(
    ("names", "text", "number"),
    [
        (["misc-goforward", "librivox-0880"], "go forward 10", 2),
        (["librivox-0880", "cards-005"], "8 of spades four of clubs seven of hearts", 0),
    ],
)
def test_a_number_does_not_swallow_the_speech_beside_it(names, text, number):
    scores = recording(names)
    true = align(scores, " ".join(TEXTS[name] for name in names), TOKENS).words
    found = align(scores, text, TOKENS)
    said = ["TEN", "METERS"] if number else ["EIGHT"]
    own = [word for word in true if word.text in said]
    assert found.words[number][1:3] == (own[0].start, own[-1].end)
    assert found.words[number].confidence <= 0.5
    assert [span.text for span in found.unmatched] == [TEXTS["librivox-0880"]]
    assert not align(scores, text.replace(text.split()[number], "*"), TOKENS).unmatched


def test_frames_between_wildcards_are_not_forced_to_be_blank():
    tokens = Tokens(["_", "|", "a", "b"])
    found = align(certain(tokens, "aa|bb|a|b", -np.inf), "7 8 a b", tokens)
    assert found.score == 0
    assert [word.confidence for word in found.words] == [0.5, 0.5, 1, 1]
