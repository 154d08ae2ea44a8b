"""What every figure shares: colours, axes, and users' text as plain text."""

from collections.abc import Callable
from functools import cache, partial, wraps
from typing import ParamSpec

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, MaxNLocator

from tenfold.errors import printable

# After Okabe and Ito's colours, which stay distinct under the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9"
GREY, INK = "#8a8f98", "#22262b"
COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, "#c9b800", INK, GREY, "#7a4b22")

# matplotlib's own font has no Chinese, Japanese or Korean.
_FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans",
    "Arial Unicode MS",
)

Arguments = ParamSpec("Arguments")


def axes(ax: Axes | None, height: float = 3.6, width: float = 5.6) -> Axes:
    """The axes to draw on: those given, or a new pyplot figure's, with sizes in inches."""
    if ax is None:
        from matplotlib import pyplot  # it starts a window system, which a report never needs

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY)
    return ax


def label(text: object, most: int = 32) -> str:
    """A name or level for a figure: shortened, and never typeset as mathematics or hidden from a legend."""
    shown = printable(text)
    shown = shown if len(shown) <= most else f"{shown[: most - most // 3 - 1]}…{shown[-(most // 3) :]}"
    return ("\u200b" if shown.startswith("_") else "") + shown.replace("$", r"\$")


def plain_ticks(*sides: Axis) -> None:
    """Tick labels as whole values with thousands marks, and no offset to add in one's head."""
    for side in sides:
        side.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        side.set_major_formatter(FuncFormatter(partial(_tick, side)))


def _tick(side: Axis, value: float, _: int) -> str:
    largest = max(map(abs, side.get_view_interval()))
    value = 0 if abs(value) < 1e-12 * largest else value  # a trace of rounding
    return format(value, ",.10g" if largest >= 1e4 else ".10g").replace("-", "−")


def plot(draw: Callable[Arguments, Axes]) -> Callable[Arguments, Axes]:
    """Mark a function that draws a figure, so that its text gets a font for whatever script it is in."""

    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Axes:
        ax = draw(*arguments, **options)
        for text in ax.figure.findobj(Text):
            if max(text.get_text(), default="") >= "\u2e80":
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *_installed_fallbacks()])))
        return ax

    return drawn


@cache
def _installed_fallbacks() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return [name for name in _FALLBACK_FONTS if name in installed]
