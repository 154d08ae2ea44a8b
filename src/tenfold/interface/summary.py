"""Text that prints well in a terminal and in a notebook."""

from html import escape
from typing import TypeAlias

import pandas as pd

from tenfold.errors import printable

Part: TypeAlias = str | pd.DataFrame | pd.Series


def format_number(value: object) -> str:
    """Four significant digits, whole numbers in full, and nothing for a value that is undefined."""
    if not isinstance(value, float):
        return printable(value)
    if value != value:
        return ""
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


class Summary(str):
    """A title, then sentences and tables. It is a string, and a notebook shows it as HTML."""

    _html: str

    @classmethod
    def of(cls, title: str, *parts: Part) -> "Summary":
        text, html = [printable(title)], [f"<p><strong>{escape(title)}</strong></p>"]
        for part in parts:
            if isinstance(part, str):
                text.append(printable(part))
                html.append(f"<p>{escape(part)}</p>")
                continue
            header = isinstance(part, pd.DataFrame)
            cells = pd.DataFrame(part).map(format_number).rename(index=printable, columns=printable)
            cells.index.names = [None] * cells.index.nlevels
            text.append(cells.to_string(header=header))
            html.append(cells.to_html(header=header, border=0))
        summary = cls("\n\n".join(text))
        # The classes stop a notebook from typesetting names that hold dollar signs.
        summary._html = f'<div class="tex2jax_ignore mathjax_ignore">{"".join(html)}</div>'
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html
