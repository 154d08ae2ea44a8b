"""Figures as SVG inside the page."""

import io
import warnings
from collections.abc import Callable

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure


def draw(plot: Callable[[Axes], object], name: str, width: float = 5.2, height: float = 3.4) -> Markup:
    """One figure. Its text stays text, so the reader's browser supplies the font for any script."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": name, "font.size": 10}
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(width, height), layout="constrained")
        plot(figure.add_subplot())
        text = io.StringIO()
        figure.savefig(
            text, format="svg", dpi=144, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    svg = text.getvalue()
    return Markup(svg[svg.index("<svg") :])  # matplotlib has escaped the text inside
