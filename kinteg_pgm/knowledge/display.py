"""How results print, in a terminal and in a notebook."""

from html import escape

import pandas as pd

# These keep a result on one screen.
_MOST_ROWS = 20
_WIDEST_COLUMN = 60
# Without these classes, a notebook typesets labels such as "$10 to $20".
_NOT_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


class Displayed:
    """A headline over a table. In HTML, users' labels are escaped and not typeset."""

    def _headline(self) -> str:
        raise NotImplementedError

    def _details(self) -> pd.DataFrame:
        raise NotImplementedError

    def __repr__(self) -> str:
        details = self._details().to_string(
            max_rows=_MOST_ROWS, max_colwidth=_WIDEST_COLUMN, float_format=number
        )
        return f"{self._headline()}\n{details}"

    def _repr_html_(self) -> str:
        headline = escape(self._headline()).replace("\n", "<br>")
        details = self._details().to_html(
            max_rows=_MOST_ROWS, float_format=number, escape=True
        )
        return f'<div class="{_NOT_MATHEMATICS}"><p>{headline}</p>{details}</div>'


def number(value: float) -> str:
    """Four significant digits, or all those before the point."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    """Such as "1 table" or "2,000 tables"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
