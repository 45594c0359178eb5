import pytest
from decoding import certain

from gtnpy.speech import Tokens, align


@pytest.mark.parametrize(
    ("text", "pieces", "others"),
    [
        ("l'eau (sur-tout) 5%", "l ' eau ( sur - tou ##t ) 5 %", ""),
        ("l'eau, surtout", "l ' eau , sur@@ tout", ""),
        ("Holen der", "H olen \u0120der", "\u0120"),
        # SentencePiece normalises the vowel sara am into a mark and another vowel.
        ("\u0e08\u0e33\u0e19", "\u2581\u0e08\u0e4d\u0e32\u0e19", "\u0e08 \u0e32 \u0e19"),
    ],
)
def test_a_text_is_spelt_as_its_tokenizer_splits_it(text, pieces, others):
    tokens = Tokens(["<blank>", *pieces.split(), *others.split()])
    frames = [frame for piece in pieces.split() for frame in ("<blank>", piece, piece, piece)]
    found = align(certain(tokens, frames), text, tokens)
    assert [token.text for token in found.tokens] == pieces.split()
    assert min(word.confidence for word in found.words) == pytest.approx(1)
