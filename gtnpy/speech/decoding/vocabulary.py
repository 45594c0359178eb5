"""The decoder's words, as a trie of their spellings."""

import itertools

import numpy as np

from gtnpy.arguments import INT32, Unfit
from gtnpy.kernels.beam import NOTHING
from gtnpy.kernels.jit import Array
from gtnpy.kernels.ngrams import SCORE
from gtnpy.speech.decoding import moves as kernels
from gtnpy.speech.decoding.moves import BEGINS, CONTINUES, EITHER, SEPARATES, SILENT_TOKEN
from gtnpy.speech.lm.ngram import NgramLM
from gtnpy.speech.text.lexicon import Lexicon
from gtnpy.speech.text.spelling import Speller, case_of, folded, without_delimiters
from gtnpy.speech.text.tokens import Tokens

UNKNOWN_WORD = "<unk>"


def _code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4").astype(INT32)


def _all_folded(words: list[str]) -> list[str]:
    return folded("\n".join(words)).split("\n") if words else []


def _missing_hotwords(
    tokens: Tokens, lexicon: Lexicon, hotwords: list[str]
) -> list[tuple[str, tuple[int, ...]]]:
    """Spellings for those that the lexicon lacks. Only tokens that mark words can be letters."""
    listed = set(_all_folded(list(lexicon.words.values()))) if hotwords else set()
    speller, are_letters = Speller(tokens, None), tokens.delimiter is not None or tokens.word_mark
    missing = [
        (word, speller.one_spelling(word)) for word in hotwords if folded(word) not in listed
    ]
    for word, spelling in missing:
        if not (spelling and are_letters):
            raise Unfit(ValueError, f"has {word!r}, which is not in the lexicon", "hotwords")
    return missing


class Vocabulary:
    """With a lexicon, the trie's symbols are tokens. Otherwise they are letters, so that any split
    of a word into pieces spells it. `words` are in the case of the lexicon, or else of the tokens.
    """

    def __init__(
        self, tokens: Tokens, lm: NgramLM | None, lexicon: Lexicon | None, hotwords: list[str]
    ) -> None:
        mark = tokens.word_mark or ""
        self.texts = [
            "" if i in tokens.special or i == tokens.delimiter else s.removeprefix(mark)
            for i, s in enumerate(tokens)
        ]
        if lexicon is None:
            names, labels = self._spelt_out(lm, hotwords)
            keys, chances = _all_folded(names), [0.0] * len(names)
            symbols, lengths = _code_points("".join(keys)), list(map(len, keys))
            own = [_code_points(folded(text)).tolist() for text in self.texts]
        else:
            entries = [
                (w, s, p)
                for w, full, p in lexicon.indexed(tokens)
                if (s := without_delimiters(full, tokens))
            ]
            written = case_of(
                "".join(word for word in lexicon.words.values() if word[:1] not in "<[")
            )
            self.texts = list(map(written, self.texts))
            entries += [
                (written(w), s, 0.0) for w, s in _missing_hotwords(tokens, lexicon, hotwords)
            ]
            names, chances = [entry[0] for entry in entries], [entry[2] for entry in entries]
            keys, lengths = _all_folded(names), [len(entry[1]) for entry in entries]
            symbols = np.fromiter(
                itertools.chain.from_iterable(entry[1] for entry in entries), INT32
            )
            used = set(symbols.tolist())
            own = [
                [i]
                * (
                    i != tokens.blank
                    and i != tokens.delimiter
                    and (i in used or i not in tokens.special)
                )
                for i in range(len(tokens))
            ]
            labels = self._model_labels(lm, names, keys)

        numbers = {
            word: number for number, word in enumerate(dict.fromkeys([*names, UNKNOWN_WORD]))
        }
        self.words, self.unknown_label, hot = (
            list(numbers),
            numbers[UNKNOWN_WORD],
            set(map(folded, hotwords)),
        )
        self.spellings = np.zeros((len(names), 5), INT32)
        self.spellings[:, kernels.WORD], self.spellings[:, kernels.MODEL_LABEL] = (
            [numbers[n] for n in names],
            labels,
        )
        self.spellings[:, kernels.IS_HOT] = [key in hot for key in keys]
        self.spellings[:, kernels.CHANCE] = np.array(chances, np.float32).view(INT32)
        self.model_labels = np.full(len(numbers), NOTHING, INT32)
        self.model_labels[self.spellings[:, kernels.WORD]] = labels
        self._build_trie(symbols, np.cumsum(lengths, dtype=np.int64), lm)
        self._describe_tokens(tokens, own, can_split=bool(names))

    def _spelt_out(self, lm: NgramLM | None, hotwords: list[str]) -> tuple[list[str], list[int]]:
        """The words of the model and the hotwords that the tokens can spell, and their model labels."""
        letters = "".join(self.texts)
        known, written = set(folded(letters)), case_of(letters)
        skipped = (lm.begin_label, lm.end_label, lm.unknown_label) if lm else ()
        listed = list(lm.words.values()) if lm else []
        keys = _all_folded(listed)
        labels = [
            label
            for label, key in enumerate(keys)
            if known.issuperset(key) and label not in skipped
        ]
        if lm and not labels:
            raise Unfit(
                ValueError, "has no word that these tokens can spell; phones need a lexicon", "lm"
            )
        names, present = [written(listed[label]) for label in labels], set(keys)
        for word in hotwords:
            if not known.issuperset(folded(word)):
                raise Unfit(
                    ValueError, f"has {word!r}, which these tokens cannot spell", "hotwords"
                )
            if folded(word) not in present:
                names.append(written(word))
        return names, labels + [NOTHING] * (len(names) - len(labels))

    @staticmethod
    def _model_labels(lm: NgramLM | None, names: list[str], keys: list[str]) -> list[int]:
        if lm is None:
            return [NOTHING] * len(names)
        by_key = dict(zip(_all_folded(list(lm.words.values())), lm.words, strict=True))
        special = (lm.begin_label, lm.end_label, lm.unknown_label)
        labels = [
            lm.labels.get(name, by_key.get(key, NOTHING))
            for name, key in zip(names, keys, strict=True)
        ]
        labels = [NOTHING if label in special else label for label in labels]
        if max(labels, default=NOTHING) == NOTHING:
            raise Unfit(ValueError, "shares no word with the lexicon, in any letter case", "lm")
        return labels

    def _build_trie(self, symbols: Array, ends: Array, lm: NgramLM | None) -> None:
        labels = self.spellings[:, kernels.MODEL_LABEL]
        unigrams = (
            np.where(labels == NOTHING, -np.inf, lm.scores[1 + labels, SCORE])
            if lm
            else np.zeros(len(labels))
        )
        nodes, self.table = (
            np.zeros((len(symbols) + 2, 6), INT32),
            np.zeros(2 << (len(symbols) + 1).bit_length(), INT32),
        )
        self.nodes = nodes[
            : kernels.build_trie(
                symbols, ends, unigrams.astype(float), self.spellings, nodes, self.table
            )
        ].copy()
        self.most_homophones, chain = 1, self.spellings[:, kernels.NEXT_ENTRY]
        longer = chain[chain != NOTHING]
        while len(longer):
            self.most_homophones, longer = (
                self.most_homophones + 1,
                chain[longer][chain[longer] != NOTHING],
            )

    def _describe_tokens(self, tokens: Tokens, own: list[list[int]], can_split: bool) -> None:
        self.has_boundaries = tokens.delimiter is not None or tokens.word_mark is not None
        plain = EITHER if can_split and not self.has_boundaries else CONTINUES
        roles = [plain if symbols else SILENT_TOKEN for symbols in own]
        for index, symbol in enumerate(tokens):
            if index == tokens.delimiter:
                roles[index] = SEPARATES
            elif tokens.word_mark and symbol.startswith(tokens.word_mark):
                roles[index] = BEGINS
        firsts = list(itertools.accumulate(map(len, own), initial=0))
        self.tokens = np.array([[*roles, SILENT_TOKEN], firsts], INT32).T.copy()
        self.symbols = np.array([*itertools.chain(*own)], INT32)
        self.usable = np.array(
            [i for i, role in enumerate(roles) if role != SILENT_TOKEN or i == tokens.blank], INT32
        )
