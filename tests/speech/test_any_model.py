"""Decoding with the tokens, frames, scripts and language models that people have."""

import itertools
import re
import unicodedata

import numpy as np
import pytest
from decoding import certain, model
from hypothesis import given
from reference import close, gradient, randoms

import gtnpy as gtn
from gtnpy.speech import Decoder, Lexicon, Tokens, word_errors

ENGLISH = Tokens(["<pad>", "<s>", "<noise>", "|", *"abcdefghijklmnopqrstuvwxyz'"])


def tokens_for(frames, *others):
    symbols = [symbol for frame in frames.split() for symbol in re.split("(?<!<)/", frame)]
    return Tokens(list(dict.fromkeys(["<blank>", *symbols, *others])))


def decoded(frames, *others, **options):
    tokens = tokens_for(frames, *others)
    return Decoder(tokens, **options).decode(certain(tokens, frames.split()))


def spans(hypothesis):
    return [word[:3] for word in hypothesis.words]


@pytest.mark.parametrize("lm", [None, model({"up": 0.3, "no": 0.3})])
def test_a_special_token_that_wins_its_frames_writes_nothing(lm):
    scores = certain(ENGLISH, [*"up|", *["<noise>"] * 6, *"|no"])
    scores[3:9, [ENGLISH.index("u"), ENGLISH.index("p")]] = [[-3, -4], [-4, -3]] * 3
    decoder = Decoder(ENGLISH, lm=lm)
    assert decoder.decode(scores).text == "up no"
    assert gtn.viterbi_path(decoder.lattice(scores)).labels_to_list()[3:9] == [2] * 6


def test_a_blank_under_another_name():
    frames = ["<s>", "l", "<s>", "l", "<s>", "|", "a"]
    assert spans(Decoder(ENGLISH).decode(certain(ENGLISH, frames))) == [("ll", 1, 4), ("a", 6, 7)]


def test_a_guessed_blank_that_never_occurs_is_doubted():
    symbols = ["<pad>", "a", "b", "x"]
    scores = certain(Tokens(symbols), "xxaxxbx" * 20)
    with pytest.raises(ValueError, match=r"never has the blank.*give blank=3"):
        Decoder(symbols).decode(scores)
    assert Decoder(Tokens(symbols, blank=0)).decode(scores).text.startswith("xaxbx")


@pytest.mark.parametrize("value", [-100, 0, np.finfo(np.float32).min, -np.inf])
def test_frames_with_no_information_are_blank(value):
    speech = certain(ENGLISH, "go|on").astype(np.float32)
    padding = np.full((100, len(ENGLISH)), value, np.float32)
    scores = np.vstack((speech[:1], padding[:1], speech[1:], padding))
    decoder = Decoder(ENGLISH, lm=model({"go": 0.2, "on": 0.2, "a": 0.5}))
    found = decoder.decode(scores)
    assert spans(found) == [("go", 0, 3), ("on", 4, 6)]
    close(found.score, decoder.decode(speech).score)
    emissions = gtn.emissions_graph(scores)
    gtn.backward(gtn.forward_score(decoder.lattice(emissions)))
    close(gradient(emissions).reshape(scores.shape).sum(axis=1), [1, 0, 1, 1, 1, 1] + [0] * 100)


@pytest.mark.parametrize("listed", [False, True])
def test_an_appended_star_column_changes_nothing(listed):
    scores = certain(ENGLISH, "go|on", -4.0)
    scores -= np.logaddexp.reduce(scores, axis=1, keepdims=True)
    tokens = Tokens([*ENGLISH, "*"]) if listed else ENGLISH
    found = Decoder(tokens).decode(np.pad(scores, [(0, 0), (0, 1)]))
    expected = Decoder(ENGLISH).decode(scores)
    assert spans(found) == spans(expected)
    close([word.confidence for word in found.words], [word.confidence for word in expected.words])


def test_special_tokens_without_columns():
    tokens = Tokens([*ENGLISH, "#0", "#1"])
    scores = certain(ENGLISH, "go")
    assert Decoder(tokens).decode(scores).text == "go"
    close(gtn.viterbi_score(Decoder(tokens).lattice(scores)).item(), 0)
    with pytest.raises(ValueError, match="31 columns, but there are 32 tokens"):
        Decoder([*ENGLISH, "é"]).decode(scores)


PIECES = {
    "▁re run ▁it": "rerun it",
    "re ##run it": "rerun it",
    "re@@ run it": "rerun it",
    "Ġre run Ġit": "rerun it",
    "_re run _it": "rerun it",
    "re run</w> it</w>": "rerun it",
    "re run▁ it▁": "rerun it",
    "▁ma <0xC3> <0xB1> ana ▁it": "mañana it",
    "Ġma Ã ± ana Ġit": "mañana it",
    "▁ <0xC3> <0x91> and u ▁it": "Ñandu it",
}


@pytest.mark.parametrize("frames", PIECES)
@pytest.mark.parametrize("way", ["greedy", "model", "closed"])
def test_conventions_for_word_pieces(frames, way):
    text = PIECES[frames]
    lm = model(dict.fromkeys([*text.lower().split(), "other", "words"], 0.2))
    found = decoded(frames, lm=None if way == "greedy" else lm, closed=way == "closed")
    assert found.text == text
    assert found.words[1][1:3] == (len(frames.split()) - 1, len(frames.split()))
    close(found.lm_score, 0 if way == "greedy" else lm.score(text))


def test_phones_are_written_apart():
    assert decoded("t ʃ a", "tʃ").text == "t ʃ a"
    assert decoded("tʃ a", "t", "ʃ").text == "tʃ a"
    found = decoded("t ʃ a | tʃ a")
    assert (found.text, spans(found)) == ("t ʃ a | tʃ a", [("t ʃ a", 0, 3), ("tʃ a", 4, 6)])
    assert decoded("ch a t | a").text == "chat a"


JAMO = " ".join(unicodedata.normalize("NFD", "물"))


@pytest.mark.parametrize(
    ("frames", "word", "text"),
    [
        ("Φ Ω Σ", "φως", "ΦΩΣ"),
        ("φ ω ς", "ΦΩΣ", "φως"),
        ("i k i", "İki", "iki"),
        ("ı l ı k", "ILIK", "ılık"),
        ("İ K İ", "iki", "İKİ"),
        ("M A S <blank> S E", "maße", "MASSE"),
        (JAMO, "물", "물"),
        ("ㅁ ㅜ ㄹ", "물", "물"),
        ("Z O E", "Zoë", "ZOË"),
        ("z o e \u0308", "zoë", "zoë"),
        ("z o ë", "zoe\u0308", "zoë"),
        ("ك ت ب", "كَتَبَ", "كَتَبَ"),
    ],
)
def test_a_models_words_are_spelt_in_any_case_or_form(frames, word, text):
    lm = model({word: 0.5, "xyzzy": 0.1})
    found = decoded(frames, "|", "ı" if "i" in frames else "|", lm=lm, closed=True)
    assert found.text == text
    close(found.lm_score, lm.score([word]))


def test_marks_count_where_the_tokens_have_them():
    lm = model({"kır": 0.01, "kir": 0.9, "où": 0.01, "ou": 0.9})
    found = decoded("k ı r | o ù", "i", "u", lm=lm)
    assert found.text == "kır où"
    close(found.lm_score, lm.score("kır où"))


def test_a_lexicon_meets_a_model_in_another_case():
    lm = model({"straße": 0.5, "weg": 0.2})
    found = decoded("a b", lexicon=Lexicon({"STRASSE": ["a b"], "WEG": ["b a"]}), lm=lm)
    assert found.text == "STRASSE"
    close(found.lm_score, lm.score("straße"))


@pytest.mark.parametrize("others", [(), ("<space>",), ("▁",)])
def test_a_script_without_spaces(others):
    lm = model({"你": 0.3, "今天": 0.3, "明天": 0.3})
    found = decoded("你 今 天/添", *others, lm=lm)
    assert (found.text, spans(found)) == ("你今天", [("你", 0, 1), ("今天", 1, 3)])
    assert spans(decoded("你 今 天/添", *others)) == [("你", 0, 1), ("今", 1, 2), ("添", 2, 3)]
    for options in ({}, {"lm": model({"你": 0.3, "今": 0.1, "添": 0.2, "天": 0.1, "明天": 0.1})}):
        assert decoded("你 今 天/添 你", *others, hotwords=["今天"], **options).text == "你今天你"
    assert decoded("你 o k 今 天", *others, lm=lm).text == "你ok今天"


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    "frames",
    [
        "你 今 天 好",
        "你今 天/添 好",
        "你 今 天好/添好",
        "你今天好",
        "▁你 ▁今 ▁天/▁添 ▁好",
        "▁你今 ▁天 ▁好",
    ],
)
def test_pieces_need_not_end_where_the_words_do(frames, closed):
    lm = model({"你": 0.3, "今天": 0.2, "好": 0.1, "明天": 0.1}, {"你 今天": 0.6})
    found = decoded(frames, "明", "今", "天", "你", "好", lm=lm, closed=closed)
    assert found.text == "你今天好"
    close(found.lm_score, lm.score(["你", "今天", "好"]))


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    "words",
    [["ดาว", "โหลด", "เดียว"], ["今天", "我们", "一起", "去", "北京", "大学"], ["哈哈", "好"] * 5],
)
def test_a_long_piece_with_many_places_where_a_word_could_end(words, closed):
    beginnings = {word[:end]: 1e-4 for word in words for end in range(1, len(word))}
    lm = model(beginnings | dict.fromkeys(words, 0.1))
    found = decoded("".join(words), *"".join(words), lm=lm, closed=closed)
    assert found.text == "".join(words)
    close(found.lm_score, lm.score(words))


@pytest.mark.parametrize("closed", [False, True])
def test_nbest_tells_apart_pieces_that_end_with_the_same_word(closed):
    lm = model({"你": 0.2, "我": 0.2, "今天": 0.2})
    tokens = tokens_for("你今天/我今天", *"你我今天")
    found = Decoder(tokens, lm=lm, closed=closed).nbest(certain(tokens, ["你今天/我今天"]), 2)
    assert [each.text for each in found] == ["我今天", "你今天"]
    close(found[1].lm_score, lm.score(["你", "今天"]))


@given(randoms)
def test_pieces_across_words_against_every_path_and_parting(rng):
    tokens = Tokens(["<blank>", "一", "二", "一二", "二一一"])
    words = ["一", "二", "一二", "二一", "一一二"]
    probabilities = dict(zip(words, rng.dirichlet(np.ones(5)), strict=True))
    lm = model(probabilities, {"一 二一": rng.uniform(0.1, 1)})
    scores = np.log(rng.dirichlet(np.ones(5), 3))

    def partings(text):
        if not text:
            return [[]]
        return [
            [w, *rest] for w in words if text.startswith(w) for rest in partings(text[len(w) :])
        ]

    def total(path):
        text = "".join(tokens[token] for token, _ in itertools.groupby(path) if token)
        best = max(lm.score(parting) + len(parting) for parting in partings(text))
        return scores[range(3), path].sum() + best

    decoder = Decoder(tokens, lm=lm, closed=True, beam=99, lm_weight=1, word_score=1)
    best = max(map(total, itertools.product(range(5), repeat=3)))
    close(decoder.decode(scores).score, best)


def test_marks_before_chinese_pieces_are_no_spaces():
    assert decoded("▁你 ▁今天 ， ▁ok ▁你").text == "你今天， ok 你"


def test_error_rates_in_any_script():
    assert word_errors("你今天", "你 今添") == 1
    assert word_errors("STRASSE ΦΩΣ İKİ ILIK Zoë", "straße φως iki ılık zoe\u0308") == 0
    assert word_errors("kır", "kir") == word_errors("Ça va ?", "ça va") == 1


def test_cased_tokens_keep_their_case():
    frames = "M a y | I | m a y"
    for lm in (model({"may": 0.4, "i": 0.4}), model({"MAY": 0.4, "I": 0.4})):
        assert decoded(frames, lm=lm).text == "May I may"
    lm = model({"go": 0.5, "Go": 0.01, "on": 0.2})
    for text in ("Go on", "go On"):
        found = decoded(" ".join(text.replace(" ", "|")), "g", "G", lm=lm)
        assert found.text == text
        close(found.lm_score, lm.score(text))
    found = decoded("G O", "|", lm=lm)
    close(found.score, found.acoustic_score + 0.6 * found.lm_score + 0.5)
    close(found.lm_score, lm.score("go"))


def test_punctuation_that_the_model_lacks():
    lm = model({"go": 0.3, "now": 0.3, "not": 0.01, "e-mail": 0.1, "well": 0.1, "now.x": 0.01})
    found = decoded("g o | n o w/t ?", lm=lm)
    assert (found.text, spans(found)) == ("go now?", [("go", 0, 2), ("now?", 3, 6)])
    close(found.lm_score, lm.score("go now"))
    assert decoded("▁( ▁go , ▁no w/t .)", lm=lm).text == "( go, now.)"
    assert decoded("n o w/t .", "|", "x", lm=lm, closed=True).text == "now."
    for text, words in (("e-mail", "e-mail"), ("well-go", "well go")):
        found = decoded(" ".join(text).replace("l l", "l <blank> l"), "|", lm=lm)
        assert [word.text for word in found.words] == [text]
        close(found.lm_score, lm.score(words))


def test_punctuation_that_the_model_has_as_words():
    lm = model({"go": 0.3, "now": 0.3, "?": 0.1, "!": 0.1}, {"now ?": 0.9})
    found = decoded("g o | n o w ?/!", lm=lm)
    assert found.text == "go now?"
    close(found.lm_score, lm.score("go now ?"))


def test_a_model_over_the_tokens():
    lm = model(dict.fromkeys("doig|", 0.15), {"d o": 0.9, "g |": 0.5})
    found = decoded("| d o/i g | d o |", lm=lm)
    assert found.text == "dog do"
    close(found.lm_score, max(lm.score("d o g | d o"), lm.score("d o g | d o |")))
    assert decoded("d o/i g", lm=model(dict.fromkeys("doig", 0.2), {"d o": 0.9})).text == "dog"
    with pytest.raises(ValueError, match="closed needs a lexicon, or a model over words"):
        decoded("d o/i g |", lm=lm, closed=True)


def test_a_model_over_word_pieces_by_name_or_as_nemo_codes_them():
    tokens = Tokens(["▁d", "og", "ig", "▁it", "<blank>"])
    scores = certain(tokens, ["▁d", "og/ig", "▁it"])
    for names in (list(tokens)[:4], [chr(100 + token) for token in range(4)]):
        lm = model(dict.fromkeys(names, 0.1), {f"{names[0]} {names[1]}": 0.9})
        found = Decoder(tokens, lm=lm).decode(scores)
        assert found.text == "dog it"
        close(found.lm_score, lm.score([names[0], names[1], names[3]]))
    with pytest.raises(ValueError, match="lm is over word pieces that the tokens lack"):
        Decoder(tokens, lm=model(dict.fromkeys(["▁c", "at", "▁on", "▁it"], 0.2)))
    with pytest.raises(ValueError, match="lm is over letters, but the tokens are word pieces"):
        Decoder(tokens, lm=model(dict.fromkeys("abcdefghijklmnopqrst", 0.04)))


def every_path(tokens, scores):
    for path in itertools.product(range(len(tokens)), repeat=len(scores)):
        symbols = [tokens[token] for token, _ in itertools.groupby(path) if token != tokens.blank]
        yield symbols, scores[range(len(scores)), path].sum()


@given(randoms)
def test_a_model_over_tokens_against_every_path(rng):
    tokens = Tokens(["_", "▁a", "b", "▁c"])
    names = list(tokens)[1:]
    pairs = [f"{a} {b}" for a in names for b in names if rng.random() < 0.5]
    lm = model(dict.fromkeys(names, 0.2), {pair: rng.uniform(0.01, 0.9) for pair in pairs})
    scores = np.log(rng.dirichlet(np.ones(4), 3))
    best = max(heard + 0.7 * lm.score(symbols) for symbols, heard in every_path(tokens, scores))
    close(Decoder(tokens, lm=lm, lm_weight=0.7, word_score=0, beam=99).decode(scores).score, best)


@given(randoms)
def test_partial_results_with_punctuation_and_no_spaces(rng):
    tokens = Tokens(["_", "|", "a", "-", "(", "，", "你", "好"])
    decoder = Decoder(tokens, lm=model({"a": 0.3, "你好": 0.3, "aa": 0.1}))
    scores = 4 * rng.normal(size=(60, len(tokens)))
    stream = decoder.stream()
    for end in range(10, 61, 10):
        stream.feed(scores[end - 10 : end])
        at_once = decoder.stream()
        at_once.feed(scores[:end])
        assert stream.partial() == at_once.partial()
    assert stream.finish() == decoder.decode(scores)


def test_partial_results_trace_only_what_is_new():
    stream = Decoder(ENGLISH, lm=model({"go": 0.3, "on": 0.3})).stream()
    for count in range(1, 500):
        stream.feed(certain(ENGLISH, "go|on|"))
        assert len(stream.partial().words) == 2 * count
    assert len(stream._search.memory.back_pointers) <= 1024


def test_punctuation_in_a_models_word_is_written_once():
    lm = model({"yes,": 0.3, "mr.": 0.3, "x)": 0.1})
    found = decoded("y e s , | m r . , | ( x )", lm=lm)
    assert found.text == "yes, mr., (x)"
    close(found.lm_score, lm.score("yes, mr. x)"))
    assert decoded("U . S .", "|", "u", "s", lm=model({"u.s.": 0.3})).text == "U.S."
    for spelling in ("m r", "m r ."):
        assert decoded("m r .", "|", lexicon={"Mr.": [spelling]}).text == "Mr."
    assert decoded("m r", "|", ".", lexicon={"Mr.": ["m r"]}).text == "Mr."


@pytest.mark.parametrize("frames", ["l ' e a u/o | e s t", "▁l ' ea u/o ▁est"])
@pytest.mark.parametrize("closed", [False, True])
def test_a_model_that_parts_words_at_an_elision(frames, closed):
    lm = model({"l'": 0.3, "eau": 0.3, "est": 0.1})
    found = decoded(frames, lm=lm, closed=closed)
    assert found.text == "l'eau est"
    assert [word.text for word in found.words] == ["l'", "eau", "est"]
    close(found.lm_score, lm.score("l' eau est"))
    for hotword in ("l'eau", "eau"):
        favoured = decoded(frames, lm=lm, closed=closed, hotwords={hotword: 3})
        close(favoured.score, found.score + 3)


def test_spaces_that_only_the_tokens_have():
    assert decoded("▁你 ▁， ▁今天 ▁。").text == "你，今天。"
    assert decoded("re ##run , it .").text == "rerun, it."
    assert decoded("▁oui ▁!").text == "oui !"
    found = decoded("n i3 h ao3", lexicon={"你": ["n i3"], "好": ["h ao3"]})
    assert (found.text, spans(found)) == ("你好", [("你", 0, 2), ("好", 2, 4)])


def test_phones_that_differ_only_in_case_have_their_own_scores():
    lm = model(dict.fromkeys(["t", "a", "tS"], 0.2))
    assert decoded("t/T a", "tS", lm=lm).text == "t a"


def test_kaldis_silence_word_does_not_set_the_case():
    lexicon = {"!SIL": ["S"], "go": ["G O"]}
    assert decoded("G O | N O W", "S", lexicon=lexicon).text == "go now"


def test_padding_does_not_vouch_for_a_guessed_blank():
    symbols = ["<pad>", "a", "b", "x"]
    scores = np.pad(certain(Tokens(symbols), "xxaxxbx" * 20), [(0, 200), (0, 0)])
    with pytest.raises(ValueError, match=r"never has the blank.*give blank=3"):
        Decoder(symbols).decode(scores)


def test_a_star_column_in_chunks_with_no_speech():
    speech = np.pad(certain(ENGLISH, "go"), [(0, 0), (0, 1)])
    stream = Decoder(ENGLISH).stream()
    for chunk in (speech[:0], speech, np.full_like(speech, -100), np.zeros_like(speech)):
        stream.feed(chunk)
    assert stream.finish().text == "go"


def test_thai_words_end_between_byte_pieces():
    frames = "à¸ ¡ à¸ ² à¹ Ħ à¸ Ľ/ļ"  # GPT-2's pieces for มาไป, and for a wrong last letter.
    lm = model({"มา": 0.3, "ไป": 0.3})
    found = decoded(frames, "Ġa", lm=lm)
    assert (found.text, spans(found)) == ("มาไป", [("มา", 0, 4), ("ไป", 4, 8)])
    close(found.lm_score, lm.score("มา ไป"))
