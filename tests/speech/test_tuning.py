import functools

import numpy as np
import pytest
from decoding import certain, model
from hypothesis import given
from reference import randoms

from gtnpy.speech import Decoder, ErrorCounts, NgramLM, Tokens, error_counts

TOKENS = Tokens(["_", "|", "A", "B"])


@given(randoms)
def test_error_counts_against_a_recursion(rng):
    wanted, found = (tuple(rng.choice(list("abc"), rng.integers(7)).tolist()) for _ in range(2))

    @functools.cache
    def ways(first, second):
        """Each possible count of substitutions, insertions and deletions."""
        if not (first and second):
            return {(0, len(second), len(first))}
        differs = first[0] != second[0]
        return (
            {(s + differs, i, d) for s, i, d in ways(first[1:], second[1:])}
            | {(s, i + 1, d) for s, i, d in ways(first, second[1:])}
            | {(s, i, d + 1) for s, i, d in ways(first[1:], second)}
        )

    counts = error_counts(wanted, found)
    assert counts[:3] in ways(wanted, found)
    assert counts.errors == min(map(sum, ways(wanted, found)))


def test_error_counts_ignore_punctuation_but_not_apostrophes():
    assert (
        error_counts(
            "\u201cWell\u2014it\u2019s a well-known U.S. firm!\u201d",
            "WELL IT'S A WELL KNOWN US FIRM",
        ).errors
        == 0
    )
    assert error_counts("we'll go", "well go on") == ErrorCounts(1, 1, 0, 2)


def test_tuning_raises_a_weight_that_is_too_low_and_leaves_the_decoder_alone():
    decoder = Decoder(TOKENS, lm=model({"a": 0.3, "b": 0.2}), lm_weight=0.2)
    scores = certain(TOKENS, ["A/B", "|"] * 8)
    tuned = decoder.tune([scores] * 3, ["a " * 8] * 3)
    assert (tuned.tuning.before.errors, tuned.tuning.after.errors) == (24, 0)
    assert tuned.decode(scores).text == " ".join("A" * 8)
    assert (decoder.lm_weight, decoder.tuning) == (0.2, None)


def test_a_set_with_no_errors_changes_no_weight():
    decoder = Decoder(TOKENS, lm=model({"a": 0.3, "b": 0.2}))
    tuned = decoder.tune([certain(TOKENS, "A|B")], ["a b"])
    assert (tuned.lm_weight, tuned.word_score) == (decoder.lm_weight, decoder.word_score)


@pytest.mark.parametrize(
    ("emissions", "references", "message"),
    [
        ([np.zeros((2, 4))], ["a", "b"], "2 texts for 1 utterances"),
        ([np.zeros((2, 4)), np.zeros((2, 9))], ["a", "b"], r"\(emissions\), item 1, has 9 columns"),
        ([], [], "has no words"),
    ],
)
def test_refusals(emissions, references, message):
    with pytest.raises(ValueError, match=message):
        Decoder(TOKENS).tune(emissions, references)


@pytest.mark.parametrize(
    ("kind", "token_file", "best"),
    [("letters", "vocab.json", (1.1, 1)), ("pieces", "pieces.txt", (0.3, -0.5))],
)
def test_half_of_the_calls_tunes_the_other_half(shared, kind, token_file, best):
    folder = shared / "speech" / "calls"
    ids, texts = zip(
        *(line.split(" ", 1) for line in (folder / "transcripts.txt").read_text().splitlines()),
        strict=True,
    )
    with np.load(folder / f"{kind}.npz") as archive:
        emissions = [archive[key] for key in ids]
    decoder = Decoder(
        shared / "speech" / token_file, lm=NgramLM.load(folder / "corpus_3gram.arpa.gz")
    )
    tuned = decoder.tune(emissions[:50], texts[:50])

    def rate(**options):
        pairs = zip(texts[50:], emissions[50:], strict=True)
        return ErrorCounts.total(
            error_counts(t, tuned.decode(e, **options).text) for t, e in pairs
        ).rate

    assert rate() < rate(lm_weight=best[0], word_score=best[1]) + 0.007


@pytest.mark.parametrize(
    ("reference", "hypothesis", "errors"),
    [("3.5 percent", "35 percent", 1), ("yes,no and/or [noise]", "yes no and or", 0)],
)
def test_punctuation_parts_words_but_not_numbers(reference, hypothesis, errors):
    assert error_counts(reference, hypothesis).errors == errors
