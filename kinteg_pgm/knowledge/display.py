"""How results print, in a terminal and in a notebook."""

from html import escape

import pandas as pd

_MOST_ROWS = 20


class Displayed:
    """A headline over a table. In HTML, users' labels are escaped and not typeset."""

    def _headline(self) -> str:
        raise NotImplementedError

    def _details(self) -> pd.DataFrame:
        raise NotImplementedError

    def __repr__(self) -> str:
        details = self._details().to_string(
            max_rows=_MOST_ROWS, max_colwidth=60, float_format=number
        )
        return f"{self._headline()}\n{details}"

    def _repr_html_(self) -> str:
        details = self._details().to_html(
            max_rows=_MOST_ROWS, float_format=number, escape=True
        )
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{escape(self._headline())}</p>{details}</div>'


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)
