"""A frame of plain text as Markdown, LaTeX or HTML. Whatever a format would take as markup is escaped."""

import re
from collections.abc import Callable

import pandas as pd

from tenfold.errors import printable

# pandas's own escaping for LaTeX leaves < > |, which print as other signs, and [ *, which would join the
# \\ that ends the row before.
_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "_%&#${}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "×": r"$\times$",
        "²": "$^2$",
    }
)


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _cells(frame: pd.DataFrame, escape: Callable[[str], str]) -> tuple[list[str], pd.DataFrame]:
    """The headings, and the cells with the index as their first column."""
    headings = [escape(_one_line(text)) for text in (frame.index.name, *frame.columns)]
    rows = [[escape(_one_line(text)) for text in row] for row in frame.itertuples(name=None)]
    return headings, pd.DataFrame(rows, columns=range(len(headings)), dtype=object)


def to_markdown(frame: pd.DataFrame) -> str:
    headings, cells = _cells(frame, lambda text: re.sub(r"[\\|*_`\[\]<>&#$~^{}@]", r"\\\g<0>", text))
    alignment = ["left", *["right"] * frame.shape[1]] if len(frame) else None
    # Left to itself, tabulate would read "0.50" or a level "007" as a number, and write it anew.
    return str(cells.to_markdown(index=False, headers=headings, disable_numparse=True, colalign=alignment))


def to_latex(frame: pd.DataFrame) -> str:
    headings, cells = _cells(frame, lambda text: text.translate(_LATEX))
    cells.iloc[:, 1:] = cells.iloc[:, 1:].map(lambda text: re.sub(r"(?<!e)-(?=\d)", "$-$", text))
    style = cells.style.hide(axis="index").format_index(headings.__getitem__, axis="columns")
    return str(style.to_latex(column_format="l" + "r" * frame.shape[1], hrules=True))


def to_html(frame: pd.DataFrame) -> str:
    headings, cells = _cells(frame, str)
    return str(cells.set_axis(headings, axis="columns").to_html(index=False, escape=True, border=0))


WRITERS = {"markdown": to_markdown, "latex": to_latex, "html": to_html}
