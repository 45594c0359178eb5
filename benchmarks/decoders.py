"""Word error rate against speed, for gtnpy, flashlight and kaldi-decoder, on one thread.

Run `python -m benchmarks.decoders [CHART.svg]`. Building Kaldi's graph takes a minute or so.
"""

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


def spellings(lm, tokens):
    return {
        word: [*word.upper(), "|"] for word in lm.words.values() if set(word.upper()) <= set(tokens)
    }


def ours(lm, tokens):
    decoder = Decoder(tokens, lm=lm)
    for beam in sorted({4, decoder.beam, 8, 12}):
        name = f"beam {beam:g}" + " (default)" * (beam == decoder.beam)
        yield name, lambda scores, beam=beam: decoder.decode(scores, beam=beam).text


def flashlight(lm, tokens):
    fl, dictionary = peer("flashlight.lib.text.decoder"), peer("flashlight.lib.text.dictionary")
    words = {word: [spelling] for word, spelling in spellings(lm, tokens).items()}
    numbers = dictionary.create_word_dict(words | {"<unk>": []})
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "lm.arpa").write_bytes(gzip.decompress(speech("lm_72k.arpa.gz").read_bytes()))
        model = peer("flashlight.lib.text.decoder.kenlm").KenLM(
            str(Path(folder, "lm.arpa")), numbers
        )
    trie, start = fl.Trie(len(tokens), tokens.delimiter), model.start(False)
    for word, (spelling,) in words.items():
        label = numbers.get_index(word)
        trie.insert([*map(tokens.index, spelling)], label, model.score(start, label)[1])
    trie.smear(fl.SmearingMode.MAX)

    def decode(decoder, scores):
        best = decoder.decode(scores.ctypes.data, *scores.shape)[0]
        return " ".join(numbers.get_entry(label) for label in best.words if label >= 0)

    for size, threshold, most_tokens in ((3, 5, 4), (10, 8, 8), (20, 15, 16)):
        settings = LM_WEIGHT, WORD_SCORE, -np.inf, 0, False, fl.CriterionType.CTC
        options = fl.LexiconDecoderOptions(size, most_tokens, threshold, *settings)
        special = tokens.delimiter, tokens.blank, numbers.get_index("<unk>")
        decoder = fl.LexiconDecoder(options, trie, model, *special, [], False)
        yield (
            f"beam {size}, threshold {threshold}, {most_tokens} tokens",
            functools.partial(decode, decoder),
        )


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
    figure, panels = pyplot.subplots(1, len(points), figsize=(8, 3.4), layout="constrained")
    for axes, (title, curves) in zip(panels, points.items(), strict=True):
        for name, series in curves.items():
            axes.plot(*zip(*series, strict=True), "o-", label=name)
        axes.set(xscale="log", xlabel="frames a second", title=title)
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


def main():
    lm = NgramLM.load(speech("lm_72k.arpa.gz"))
    tokens = Tokens.load(speech("vocab.json"))
    contenders = {}
    for name, make in (("gtnpy", ours), ("flashlight", flashlight), ("kaldi-decoder", kaldi)):
        try:
            contenders |= {(name, setting): decode for setting, decode in make(lm, tokens)}
        except Missing as missing:
            print(f"{name} is skipped: {missing}")
    results = {
        title: measure(contenders.values(), load_set(title, "letters"))
        for title in ("books", "calls")
    }
    columns = "".join(f" WER, {title} | Frames a second |" for title in results)
    print(f"| Decoder | Setting |{columns}\n|---|---|" + "--:|--:|" * len(results))
    points = {title: {} for title in results}
    for row, (name, setting) in enumerate(contenders):
        cells = ""
        for title, measured in results.items():
            speed, rate = measured[row]
            points[title].setdefault(name, []).append((speed, rate))
            cells += f" {rate:.1f} | {round(speed, -3):,.0f} |"
        print(f"| {name} | {setting} |{cells}")
    if sys.argv[1:]:
        draw(points, sys.argv[1])


if __name__ == "__main__":
    main()
