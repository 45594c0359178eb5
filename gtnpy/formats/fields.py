"""Splitting text into fields, for graphs, symbol tables, lexicons and language models alike.

Only spaces, tabs and line ends separate fields. Any other white space, such as a form feed or an
ideographic space, can be a symbol or part of a word, as it is in models made from the web's text.
"""

from gtnpy.jit.decorators import inline

SEPARATORS = " \t\r\n"
SPACE, TAB, RETURN, NEWLINE = SEPARATORS.encode()


def split_fields(text: str) -> list[str]:
    """The fields of a line, or of many lines."""
    if text.isprintable():  # Then its only white space is the space, and this is faster.
        return text.split()
    for separator in SEPARATORS:
        text = text.replace(separator, " ")
    return list(filter(None, text.split(" ")))


@inline
def is_separator(byte: int) -> bool:
    """The same rule for kernels, which read UTF-8 byte by byte."""
    # Without branches, a loop of these tests can be vectorised.
    return (byte == SPACE) | (byte == TAB) | (byte == RETURN) | (byte == NEWLINE)
