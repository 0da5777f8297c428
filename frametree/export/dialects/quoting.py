"""Users' text as a string or a name in SQL."""

import re

from frametree.runtime.errors import FrametreeError


def doubling(text: str, quote: str) -> str:
    """Quote the text in the standard way: a quote is doubled, and a backslash means nothing.

    >>> print(doubling("it's", "'"))
    'it''s'
    """
    return quote + _without_nul(text).replace(quote, quote * 2) + quote


def escaping(text: str, quote: str, by_code: str = "") -> str:
    r"""Quote the text with backslashes. Control characters and `by_code` go by their code points.

    >>> print(escaping("it's\n\\", "'"))
    'it\'s\u000a\\'
    """
    text = _without_nul(text).replace("\\", "\\\\").replace(quote, "\\" + quote)
    coded = f"[\x01-\x1f\x7f-\xa0{re.escape(by_code)}]"
    return quote + re.sub(coded, lambda match: f"\\u{ord(match[0]):04x}", text) + quote


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise FrametreeError(f"SQL text cannot hold the NUL character in {text!r}.")
    return text
