"""How numbers, dates, times and amounts may be said. num2words and Babel know the languages.

A reading only has to be possible, since the aligner takes the one that fits, or else a wildcard.
"""

import contextlib
import datetime
import decimal
import itertools
import re
from collections.abc import Iterator
from typing import Annotated, Any, TypeAlias

from gtnpy.core.arguments import ArgumentError, instance_of
from gtnpy.core.extras import require
from gtnpy.speech.text.letters import is_unspaced

_MOST_DIGITS = 15
_MOST_READINGS = 16
_YEARS = range(1000, 2100)

_NUMBER = r"\d+(?:[.,]\d+|['\u2019\u00a0\u202f]\d{3})*"
_AMOUNT = re.compile(rf"(?P<before>[^\w\s]*?)(?P<number>{_NUMBER})(?P<after>[^\d]*)")
_DATE = re.compile(r"(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})")
_TIME = re.compile(r"(\d{1,2}):(\d\d)")
_RUNS = re.compile(rf"{_NUMBER}|[^\W\d_]+")
_OUTER = "\"'()[]{}<>\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb"
_OUTER += ".,;:!?\u2026\u00bf\u00a1\u3001\u3002\uff0c "
_CURRENCIES = {
    "$": "USD",
    "\u20ac": "EUR",
    "\u00a3": "GBP",
    "\u00a5": "JPY",
    "\u20b9": "INR",
    "\u20bd": "RUB",
}
_LONGEST_ORDINAL_SUFFIX = 4
_ENGLISH_ORDINAL_SUFFIXES = ("st", "nd", "rd", "th")
_ENGLISH_MULTIPLES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}
# What the libraries raise for a kind of number that they do not know in a language.
_UNKNOWN = (
    NotImplementedError,
    ArithmeticError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
)


def _combined(*choices: list[str]) -> list[str]:
    combinations = itertools.islice(itertools.product(*choices), _MOST_READINGS)
    return [" ".join(parts) for parts in combinations]


def _locale_of(code: str) -> Any:
    """Babel's, or None. A code such as MMS's srp-script_latin is known only by its first part."""
    babel = require("babel", "numbers")
    for name in (code.replace("-", "_"), re.split("[-_]", code)[0]):
        with contextlib.suppress(babel.UnknownLocaleError, ValueError):
            return babel.Locale.parse(name)
    return None


def language_of(code: str) -> str | None:
    """The same for en, eng and en-GB."""
    locale = _locale_of(code)
    return None if locale is None else locale.language


class NumberReader:
    """For a language code such as en, pt-BR or fra. `is_known` tells whether it can say numbers."""

    def __init__(self, language: str) -> None:
        self._num2words = require("num2words", "numbers")
        self._numbers = require("babel.numbers", "numbers")
        self._units = require("babel.units", "numbers")
        self._locale = _locale_of(language)
        self._code = None
        if self._locale is not None:
            base = {"nb": "no", "kk": "kz"}.get(self._locale.language, self._locale.language)
            codes = (f"{base}_{self._locale.territory}", base)
            self._code = next((c for c in codes if c in self._num2words.CONVERTER_CLASSES), None)
        self.is_known = self._code is not None
        self._is_english = self.is_known and self._locale.language == "en"

    def _said(self, number: Any, kind: str = "cardinal", **options: Any) -> list[str]:
        if self._code == "am" and abs(number) >= 1_000_000:  # The library never ends on some.
            return []
        if isinstance(number, decimal.Decimal):  # In some languages it would lose its fraction.
            number = int(number) if number == int(number) else float(number)
        with contextlib.suppress(*_UNKNOWN):
            return [self._num2words.num2words(number, lang=self._code, to=kind, **options)]
        return []

    def _digit_by_digit(self, digits: str) -> list[str]:
        said = _combined(*[self._said(int(digit)) for digit in digits])
        if self._is_english and "0" in digits:
            said += [each.replace("zero", "oh") for each in said]
        return said

    def _whole(self, value: int) -> list[str]:
        said = self._said(value)
        if self._is_english:  # The library's English is British, and never has "a hundred".
            said += [each.replace(" and ", " ") for each in said]
            said += [re.sub(r"^one (?=hundred|thousand|\w+illion)", "a ", each) for each in said]
            if 1000 < value < 10_000 and value % 100 == 0 and value % 1000:
                said.insert(1, f"{self._said(value // 100)[0]} hundred")
        return list(dict.fromkeys(said))

    def _decimal(self, value: decimal.Decimal) -> list[str]:
        """In English also with the zeros at its end, which the library drops, as in 3.10."""
        said = self._whole(int(value)) if value == int(value) else self._said(value)
        if self._is_english and "." in (digits := f"{value:f}"):
            whole, fraction = digits.split(".")
            fractions = self._digit_by_digit(fraction)
            if len(fraction) == 2 and fraction[0] != "0":
                fractions += self._said(int(fraction))
            said += _combined(self._said(int(whole)) + [""] * (whole == "0"), ["point"], fractions)
        return said

    def _value(self, number: str) -> decimal.Decimal | None:
        """By the language's own separators if they fit, and else with a point before the decimals."""
        if sum(map(str.isdigit, number)) > _MOST_DIGITS:
            return None
        number = re.sub("['\u2019\u00a0\u202f]", "", number)  # These only ever group digits.
        for locale in (self._locale, "en"):
            with contextlib.suppress(*_UNKNOWN):
                return self._numbers.parse_decimal(number, locale, strict=True)
        with contextlib.suppress(*_UNKNOWN):
            return self._numbers.parse_decimal(number, self._locale)
        return None

    def _number(self, number: str) -> list[str]:
        """A number with no sign or suffix."""
        value = self._value(number)
        if value is None:
            return []
        said = self._decimal(value)
        if number.isdigit():
            if int(number) in _YEARS:
                said[1:1] = self._said(int(number), "year")
            if len(number) > 1:
                said += self._digit_by_digit(number)
        return said

    def _currency_names(self, currency: str, count: Any) -> list[str]:
        """The full name, such as "US dollars", is seldom said. One of its words is."""
        name = self._numbers.get_currency_name(currency, count, self._locale)
        return [name, *(part for part in re.split(r"[ -]", name) if len(part) > 3)]

    def _money(self, number: str, currency: str) -> list[str]:
        value = self._value(number)
        if value is None:
            return []
        names = self._currency_names(currency, value)
        said = [*self._number(number)[:2], *_combined(self._number(number)[:2], names)]
        if value != int(value):
            whole = self._said(int(value))
            cents = self._said(int(value % 1 * 100))
            in_full = self._said(float(value), "currency", currency=currency)
            if self._is_english and value < 1:
                in_full += _combined(cents, ["cent" if cents == ["one"] else "cents"])
            said = [*in_full, *_combined(whole, ["", *names], cents), *said]
        return said

    def _percentage(self, number: str) -> list[str]:
        """The word for percent may depend on the number."""
        count = self._value(number) or 0
        written = self._units.format_unit(count, "concentr-percent", "long", locale=self._locale)
        return [re.sub(_NUMBER, each, written, count=1) for each in self._number(number)]

    def _suffixed(self, digits: str, suffix: str) -> list[str]:
        """An ordinal, as in 3rd or 1er, or in English a decade."""
        if not self._is_english:
            is_ordinal = len(suffix) <= _LONGEST_ORDINAL_SUFFIX and not is_unspaced(suffix[0])
            return self._said(int(digits), "ordinal") if is_ordinal else []
        if suffix.lower() in ("s", "'s", "\u2019s"):
            said = self._said(int(digits), "year")
            return [re.sub("y$", "ie", each) + "s" for each in said]
        is_ordinal = suffix.lower() in _ENGLISH_ORDINAL_SUFFIXES
        return self._said(int(digits), "ordinal") if is_ordinal else []

    def _amount(self, before: str, number: str, after: str) -> list[str]:
        signs = (before + after).strip()
        if before[:1] in ("-", "\u2212"):
            said = self._amount(before[1:], number, after)
            return _combined(self._minus_words(), said) + said
        if signs in _CURRENCIES:
            return self._money(number, _CURRENCIES[signs])
        if self._is_english and before in _CURRENCIES and after.lower() in _ENGLISH_MULTIPLES:
            multiple = _ENGLISH_MULTIPLES[after.lower()]
            names = self._currency_names(_CURRENCIES[before], 2)
            return _combined(self._number(number)[:3], [multiple], ["", *names])
        if signs == "%":
            return self._percentage(number)
        if number.isdigit() and len(number) <= _MOST_DIGITS and not before:
            if not after:  # As in "May 5", or German's "5.".
                return self._number(number) + self._said(int(number), "ordinal")
            return self._suffixed(number, after)
        return [] if signs else self._number(number)

    def _minus_words(self) -> list[str]:
        pairs = zip(self._said(-2), self._said(2), strict=False)
        words = [negative.removesuffix(positive) for negative, positive in pairs]
        return words + ["negative"] * self._is_english

    def _date(self, first: int, second: int, third: int) -> Iterator[str]:
        for year, month, day in (
            (first, second, third),
            (third, second, first),
            (third, first, second),
        ):
            with contextlib.suppress(ValueError):
                datetime.date(year, month, day)
                name = self._locale.months["format"]["wide"][month]
                days = self._said(day, "ordinal") + self._said(day)
                years = self._said(year, "year") or self._said(year)
                yield from _combined(days, [name], years) + _combined([name], days, years)

    def _time(self, hours: str, minutes: str) -> list[str]:
        if minutes == "00":
            return _combined(self._said(int(hours)), ["", "o'clock"] if self._is_english else [""])
        said = self._digit_by_digit(minutes) if minutes[0] == "0" else self._said(int(minutes))
        return _combined(self._said(int(hours)), said)

    def _in_parts(self, word: str) -> list[str]:
        """As in COVID-19, Q3 or 10km."""
        runs = _RUNS.findall(word)
        return _combined(*[self._number(run)[:3] if run[0].isdigit() else [run] for run in runs])

    def readings(self, word: str) -> list[str]:
        """The words that may be said for one that has digits in it."""
        word = re.sub(r"^\.(?=\d)", "0.", word).strip(_OUTER)
        if not (self.is_known and re.search(r"\d", word)):
            return []
        word = re.sub(r"\d", lambda digit: str(int(digit[0])), word)
        if date := _DATE.fullmatch(word):
            said = list(self._date(int(date[1]), int(date[3]), int(date[4])))
        elif time := _TIME.fullmatch(word):
            said = self._time(time[1], time[2])
        elif amount := _AMOUNT.fullmatch(word):
            said = self._amount(*amount.groups())
        else:
            said = []
        if not said or re.search(r"[^\W\d]", word):
            said += self._in_parts(word)
        spoken = (" ".join(each.replace(",", " ").split()) for each in said)
        return list(dict.fromkeys(filter(None, spoken)))[:_MOST_READINGS]


def is_language_code(text: str) -> bool:
    return re.fullmatch(r"[A-Za-z]{2,3}([-_][-\w]+)?", text) is not None


def _as_language(value: Any) -> str:
    if not is_language_code(instance_of(str)(value)):
        raise ArgumentError(
            ValueError, f"must be a code such as 'en', 'pt-BR' or 'fra', not {value!r}"
        )
    return value


LanguageCode: TypeAlias = Annotated[str, _as_language]
