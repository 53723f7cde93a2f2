"""The figures' common look, and their way into SVG."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import Formatter, PercentFormatter, StrMethodFormatter

from fastbandit.report.timeline import Timeline

WIDTH, LETTER = 11.0, 0.073  # inches
INK, MUTED, FAINT = "#1f2933", "#7b8794", "#eceff2"
BLUE, GREEN, RED = "#1f63b5", "#15805a", "#c2402f"
PALETTE = ["#e08a00", "#8a4fc7", "#0f9fb0", "#d6457f", "#5f9e1f", "#8c5a3c", BLUE, MUTED]
STYLE = {
    "svg.fonttype": "none",  # real text, which a browser can draw in any script
    "svg.hashsalt": "fastbandit",
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "text.color": INK,
    "axes.edgecolor": "#c3cad1",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # finding the height by measuring text is slow
    "axes.axisbelow": True,
    "grid.color": FAINT,
    "legend.frameon": False,
    "xtick.color": "#52606d",
    "ytick.color": "#52606d",
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "ytick.major.size": 0,
}
_styling = threading.RLock()  # Matplotlib has one set of settings for all threads


@contextmanager
def styled() -> Iterator[None]:
    with _styling, matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        yield


class Canvas(Figure):
    """A Figure that shows in a notebook without pyplot."""

    @classmethod
    def of_height(cls, inches: float) -> "Canvas":
        return cls(figsize=(WIDTH, inches))

    def panel(self, left: float, top: float, width: float, height: float, **options: Any) -> Axes:
        """In inches. Automatic layout is slow, and mismeasures letters that its font lacks."""
        tall = self.get_figheight()
        box = left / WIDTH, 1 - (top + height) / tall, width / WIDTH, height / tall
        return self.add_axes(box, **options)

    def _repr_svg_(self) -> str:
        text = io.StringIO()
        with styled():
            unsigned = dict.fromkeys(["Creator", "Date", "Format", "Type"])
            self.savefig(text, format="svg", metadata=unsigned)
        return "<svg" + text.getvalue().partition("<svg")[2]


def time_axis(axes: Axes, timeline: Timeline) -> None:
    marks = timeline.marks(axes.get_position().width * WIDTH / LETTER)
    axes.set_xticks(list(marks), list(marks.values()))
    axes.set_xlim(timeline.start, timeline.stop)


def amounts(binary: bool) -> Formatter:
    return PercentFormatter(1) if binary else StrMethodFormatter("{x:.4g}")


def say_too_few(axes: Axes) -> None:
    axes.text(0.5, 0.6, "too few rows", color=MUTED, ha="center", transform=axes.transAxes)
