"""The pieces of a report: paragraphs, tables and figures. The template escapes all their text."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import matplotlib.figure
import matplotlib.style
import pandas as pd
from markupsafe import Markup
from matplotlib.layout_engine import ConstrainedLayoutEngine

from tenfold.errors import printable
from tenfold.interface.summary import format_number


@dataclass(frozen=True)
class Paragraph:
    kind: ClassVar[str] = "paragraph"
    text: str
    style: str = ""


@dataclass(frozen=True)
class Heading:
    kind: ClassVar[str] = "heading"
    text: str


@dataclass(frozen=True)
class Grid:
    """A table whose first column labels the rows."""

    kind: ClassVar[str] = "table"
    header: list[str]
    rows: list[list[str]]
    caption: str
    wraps: bool = False  # its cells are prose, and not numbers

    @classmethod
    def of(cls, frame: pd.DataFrame, caption: str = "", *, wraps: bool = False) -> "Grid":
        header = [printable(name) for name in (frame.index.name or "", *frame.columns)]
        rows = [[format_number(cell) for cell in row] for row in frame.itertuples(name=None)]
        return cls(header, rows, caption, wraps)


@dataclass(frozen=True)
class Figure:
    """A drawing, with one plain sentence on how to read it. `plot` draws on `ax`, and sizes are in inches."""

    kind: ClassVar[str] = "figure"
    title: str
    reading: str
    plot: Callable[..., object]
    height: float = 3.3
    width: float = 4.8

    @property
    def wide(self) -> bool:
        return self.width > 6

    def svg(self, number: int) -> Markup:
        """Its text stays text, so the reader's browser supplies the font for any script.

        A figure that cannot be drawn says so in its place: the study's other results must not be lost.
        """
        settings = {"svg.fonttype": "none", "svg.hashsalt": str(number), "font.size": 10.5}
        text = io.StringIO()
        try:
            with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing from")
                figure = matplotlib.figure.Figure(figsize=(self.width, self.height), layout="constrained")
                self.plot(ax=figure.add_subplot())
                # Left in place, the layout would make `savefig` draw the figure twice.
                figure.set_layout_engine(None)
                ConstrainedLayoutEngine().execute(figure)
                no_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
                figure.savefig(text, format="svg", dpi=144, metadata=no_metadata)
        except Exception as error:
            return Markup('<p class="failed">This figure could not be drawn: {}</p>').format(printable(error))
        svg = text.getvalue()  # matplotlib has escaped the text inside
        svg = re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)
        return Markup(re.sub(r'<g id="[\w.]+">', "<g>", svg))  # those ids would repeat from figure to figure


Block = Paragraph | Heading | Grid | Figure
