"""A frame that holds users' text, and shows it as typed."""

from typing import Any

import polars as pl

# The classes by which MathJax 2 and 3 know to leave dollar signs alone.
NOT_MATHS = "tex2jax_ignore mathjax_ignore"
_SHOWN_CHARACTERS = 10_000
_SENTENCES = ("segment", "rule", "message")


class Report(pl.DataFrame):
    """A frame that shows its text in full.

    polars would cut it at 30 letters, where most rules are still alike.
    """

    def __str__(self) -> str:
        with pl.Config(fmt_str_lengths=_SHOWN_CHARACTERS):
            return super().__str__()

    def _repr_html_(self, **options: Any) -> str:
        with pl.Config(fmt_str_lengths=_SHOWN_CHARACTERS):
            page = super()._repr_html_(**options)
        for name in _SENTENCES:
            page = page.replace(f"<th>{name}</th>", f'<th style="min-width:26em">{name}</th>', 1)
        return f'<div class="{NOT_MATHS}">{page}</div>'
