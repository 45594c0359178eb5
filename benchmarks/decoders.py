"""Word error rate against speed, for gtnpy, flashlight, pyctcdecode and kaldi-decoder, on one thread.

Run `python -m benchmarks.decoders [CHART.svg]`. Building Kaldi's graph takes a minute or so.
"""

import contextlib
import functools
import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np

import gtnpy as gtn
from benchmarks.harness import Missing, alternate, peer, speech
from benchmarks.speech_sets import load_set
from gtnpy.speech import Decoder, Lexicon, NgramLM, Tokens

LM_WEIGHT, WORD_SCORE = 1.0, 2.0  # The peers' tuned values. The weight is on log10 scores.


SETS = {
    "`books`, letters": ("books", "letters", "vocab.json"),
    "`calls`, letters": ("calls", "letters", "vocab.json"),
    "`calls`, pieces": ("calls", "pieces", "pieces.txt"),
}
PIECES_MODEL = "nvidia/parakeet-ctc-0.6b"


def spellings(lm, tokens):
    if tokens.word_mark is not None:
        tokenizer = peer("transformers").AutoTokenizer.from_pretrained(PIECES_MODEL)
        return {word: tokenizer.tokenize(word) for word in lm.words.values() if word[0] != "<"}
    return {
        word: [*word.upper(), "|"] for word in lm.words.values() if set(word.upper()) <= set(tokens)
    }


@contextlib.contextmanager
def plain_arpa():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lm.arpa").write_bytes(gzip.decompress(speech("lm_72k.arpa.gz").read_bytes()))
        yield str(Path(folder, "lm.arpa"))


def ours(lm, tokens):
    decoder = Decoder(tokens, lm=lm)
    for beam in sorted({1, 2, 4, decoder.beam, 8, 12}):
        name = f"beam {beam:g}" + " (default)" * (beam == decoder.beam)
        yield name, lambda scores, beam=beam: decoder.decode(scores, beam=beam).text


def flashlight(lm, tokens):
    fl, dictionary = peer("flashlight.lib.text.decoder"), peer("flashlight.lib.text.dictionary")
    words = {word: [spelling] for word, spelling in spellings(lm, tokens).items()}
    numbers = dictionary.create_word_dict(words | {"<unk>": []})
    with plain_arpa() as path:
        model = peer("flashlight.lib.text.decoder.kenlm").KenLM(path, numbers)
    silence = tokens.blank if tokens.delimiter is None else tokens.delimiter
    weights = (LM_WEIGHT, WORD_SCORE) if tokens.word_mark is None else (0.7, 0.5)
    trie, start = fl.Trie(len(tokens), silence), model.start(False)
    for word, (spelling,) in words.items():
        label = numbers.get_index(word)
        trie.insert([*map(tokens.index, spelling)], label, model.score(start, label)[1])
    trie.smear(fl.SmearingMode.MAX)

    def decode(decoder, scores):
        best = decoder.decode(scores.ctypes.data, *scores.shape)[0]
        return " ".join(numbers.get_entry(label) for label in best.words if label >= 0)

    for size, threshold, most_tokens in ((3, 5, 4), (10, 8, 8), (20, 15, 16)):
        settings = *weights, -np.inf, 0, False, fl.CriterionType.CTC
        options = fl.LexiconDecoderOptions(size, most_tokens, threshold, *settings)
        special = silence, tokens.blank, numbers.get_index("<unk>")
        decoder = fl.LexiconDecoder(options, trie, model, *special, [], False)
        yield (
            f"beam {size}, threshold {threshold}, {most_tokens} tokens",
            functools.partial(decode, decoder),
        )


def pyctcdecode(lm, tokens):
    peer("kenlm")
    labels = [
        symbol.lower() if number != tokens.blank else "" for number, symbol in enumerate(tokens)
    ]
    weights = (
        {"alpha": 0.5, "beta": 1.0} if tokens.word_mark is None else {"alpha": 0.2, "beta": 0.5}
    )
    with plain_arpa() as path:
        decoder = peer("pyctcdecode").build_ctcdecoder(labels, path, **weights)
    for width in (1, 3, 10):
        yield f"beam {width}", functools.partial(decoder.decode, beam_width=width)


def decoding_graph(lm, tokens):
    lexicon = Lexicon({word: [tuple(spelling)] for word, spelling in spellings(lm, tokens).items()})
    back_off = len(lm.words)
    spelling = lexicon.graph(tokens, words=lm.words, disambiguate=True, backoff=back_off)
    grammar = lm.graph(back_off)
    word_scores = np.where(grammar.olabels >= 0, WORD_SCORE, 0)
    grammar.set_weights(grammar.weights_to_numpy() * LM_WEIGHT / np.log(10) + word_scores)
    both = gtn.minimize(gtn.compose(spelling, grammar), semiring="tropical")
    disambiguation = range(len(tokens), int(both.ilabels.max()) + 1)
    both = gtn.relabel(both, dict.fromkeys(disambiguation, gtn.epsilon))
    return gtn.compose(gtn.criterion.ctc_topology(len(tokens), tokens.blank), both)


def kaldi(lm, tokens):
    kd, kaldifst = peer("kaldi_decoder"), peer("kaldifst")
    if tokens.word_mark is not None:
        return
    graph = decoding_graph(lm, tokens)
    with tempfile.TemporaryDirectory() as folder:
        gtn.save_openfst(Path(folder, "TLG"), graph, label_offset=1)
        graph = kaldifst.StdVectorFst.read(str(Path(folder, "TLG")))

    def decode(decoder, scores, graph=graph):  # A decoder does not keep its graph alive.
        decoder.decode(kd.DecodableCtc(scores))
        labels = kaldifst.get_linear_symbol_sequence(decoder.get_best_path()[1])[2]
        return " ".join(lm.words[label - 1] for label in labels)

    for beam, most in ((8, 25), (10, 100), (14, 500)):
        decoder = kd.FasterDecoder(
            graph, kd.FasterDecoderOptions(beam=beam, max_active=most, min_active=most // 5)
        )
        yield f"beam {beam}, {most} active", functools.partial(decode, decoder)


def draw(points, path):
    pyplot = peer("matplotlib.pyplot")
    figure, panels = pyplot.subplots(1, len(points), figsize=(10, 3.4), layout="constrained")
    for axes, (title, curves) in zip(panels, points.items(), strict=True):
        for name, series in curves.items():
            axes.plot(*zip(*series, strict=True), "o-", label=name)
        axes.set(xscale="log", xlabel="frames a second", title=title.replace("`", ""))
    panels[0].set_ylabel("word error rate (%)")
    panels[0].legend()
    figure.savefig(path, metadata={"Date": None})


def measure(decoders, utterances):
    """Each decoder's frames a second and word error rate."""
    emissions = utterances.emissions
    rates = [utterances.error_rate(map(decode, emissions)) for decode in decoders]
    times = alternate([lambda d=d: lambda: [*map(d, emissions)] for d in decoders])
    frames = sum(map(len, emissions))
    return [(frames / seconds, rate) for seconds, rate in zip(times, rates, strict=True)]


@functools.cache
def contenders(lm, token_file):
    tokens = Tokens.load(speech(token_file))
    makers = {
        "gtnpy": ours,
        "flashlight": flashlight,
        "pyctcdecode": pyctcdecode,
        "kaldi-decoder": kaldi,
    }
    found = {}
    for name, make in makers.items():
        try:
            found |= {(name, setting): decode for setting, decode in make(lm, tokens)}
        except Missing as missing:
            print(f"{name} is skipped: {missing}")
    return found


def print_settings(results):
    columns = "".join(f" WER, {title} | Frames a second |" for title in results)
    print(f"| Decoder | Setting |{columns}\n|---|---|" + "--:|--:|" * len(results))
    for key in next(iter(results.values())):
        cells = [measured.get(key) for measured in results.values()]
        shown = [f"{cell[1]:.1f} | {round(cell[0], -3):,.0f}" if cell else " | " for cell in cells]
        print(f"| {' | '.join([*key, *shown])} |")


def print_ratios(results):
    """At each rate of flashlight's or pyctcdecode's, the fastest on each side that does as well."""
    for title, measured in results.items():

        def fastest(names, rate, measured=measured):
            speeds = [
                s for (name, _), (s, own) in measured.items() if name in names and own <= rate
            ]
            return max(speeds, default=np.nan)

        peers = ("flashlight", "pyctcdecode")
        rates = sorted({rate for (name, _), (_, rate) in measured.items() if name in peers})
        ratios = [
            f"{fastest(['gtnpy'], rate) / fastest(peers, rate):.1f} at {rate:.1f}" for rate in rates
        ]
        print(f"- {title}: {', '.join(ratios)}")


def main():
    lm = NgramLM.load(speech("lm_72k.arpa.gz"))
    results = {}
    points = {title: {} for title in SETS}
    for title, (name, kind, token_file) in SETS.items():
        decoders = contenders(lm, token_file)
        measured = measure(decoders.values(), load_set(name, kind))
        results[title] = dict(zip(decoders, measured, strict=True))
        for (decoder, _), point in results[title].items():
            points[title].setdefault(decoder, []).append(point)
    print_settings(results)
    print_ratios(results)
    if sys.argv[1:]:
        draw(points, sys.argv[1])


if __name__ == "__main__":
    main()
