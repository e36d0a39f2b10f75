"""The look that all figures share."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from typing import Any, TypeVar
from warnings import catch_warnings, filterwarnings

import numpy as np
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox

from covaria.runtime.analysis.trends import local_regression
from covaria.runtime.data.table import Floats
from covaria.runtime.display import printable

T = TypeVar("T")

WIDTH = 6.9
"""Inches between the margins of A4 or Letter."""
MARGIN = 0.025
"""Of that, on each side: a viewer's font may be wider than the one that laid the figure out."""
BLUE, ORANGE, GREY, INK = "#0b5c99", "#d55e00", "#7d858c", "#1c2228"
SERIES = (BLUE, ORANGE, "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
"""After Okabe and Ito, for readers who confuse red and green. Markers differ too, for print."""
MARKERS = "osD^vP"
MOST_VECTOR_POINTS = 300
_STYLE = {
    "text.parse_math": False,  # A user's label may hold dollar signs.
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.titleweight": "bold",
    "axes.titlepad": 4,
    "axes.titley": 1.0,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.labelsize": 8,
    "grid.color": "#e3e6e9",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "savefig.dpi": 300,
    "svg.fonttype": "none",
    "svg.hashsalt": "covaria",
    **{f"{axis}tick.{key}": x for axis in "xy" for key, x in (("labelsize", 7.5), ("color", INK))},
    **{f"{axis}tick.major.{key}": x for axis in "xy" for key, x in (("size", 2.5), ("width", 0.6))},
}


@contextmanager
def styled() -> Iterator[None]:
    with style.context(["default", _STYLE]):
        yield


class Canvas(Figure):
    """Keeps its look wherever it is drawn, since matplotlib makes ticks only then."""

    def draw(self, renderer: RendererBase) -> None:
        with styled():
            super().draw(renderer)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled():
            super().savefig(*args, **kwargs)

    def svg(self) -> bytes:
        """Arranges the figure first, which saves matplotlib from drawing it twice."""
        out, engine = BytesIO(), self.get_layout_engine()
        with styled(), catch_warnings():
            filterwarnings("ignore", "Glyph .* missing")  # The viewer's fonts draw an SVG's text.
            if engine:
                engine.execute(self)
                # The solver's last digits vary, and the SVG's ids with them.
                for axes in self.axes:
                    axes.set_position(Bbox(axes.get_position().get_points().round(7)))
                    axes.set_in_layout(True)
            self.set_layout_engine(None)
            super().savefig(out, format="svg", dpi=200, metadata={"Date": None})
            self.set_layout_engine(engine)
        return out.getvalue()

    def _repr_svg_(self) -> str:
        return self.svg().decode()

    def key(self, entries: Sequence[tuple[Artist, str]]) -> None:
        handles, names = zip(*entries, strict=True)
        columns = min(len(names), 4)
        self.legend(handles, [*map(label, names)], loc="outside lower center", ncols=columns)


def grid(
    rows: int, columns: int, height: float, count: int | None = None, **shared: Any
) -> tuple[Canvas, list[Axes]]:
    """With the first `count` of its panels."""
    layout = ConstrainedLayoutEngine(rect=(MARGIN, 0, 1 - 2 * MARGIN, 1))
    canvas = Canvas((WIDTH, height), layout=layout)
    panels = list(canvas.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in panels[len(panels[:count]) :]:
        axes.remove()
    return canvas, panels[:count]


def drawn(draw: Callable[[], Canvas]) -> Canvas:
    with styled():
        return draw()


def label(text: str, most: int = 44) -> str:
    text = " ".join(printable(text).split())
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def batches(items: Sequence[T], most: int) -> list[Sequence[T]]:
    """As few as will do, of about equal size."""
    size = -(-len(items) // -(-len(items) // most)) if items else 1
    return [items[first : first + size] for first in range(0, len(items), size)]


def few_ticks(axes: Axes, most: int = 5) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=3))


def plain_ticks(axis: Axis) -> None:
    """For a log scale, whose own ticks are typeset as mathematics."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def log_ticks(axis: Axis) -> None:
    low, high = axis.get_view_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=12))
    plain_ticks(axis)


def spans(values: Floats, factor: float) -> bool:
    """Whether nearly all are positive, and the largest is so many times the smaller ones."""
    positive = values[values > 0]
    return positive.size > 0.9 * values.size and positive.max() > factor * _least(positive)


def log_scale(axis: Axis, values: Floats) -> None:
    """Wide enough for these values, but for a few that lie far below the rest."""
    positive = values[values > 0]
    limits = 0.7 * _least(positive), 1.3 * positive.max()
    assert axis.axes
    name = "x" if axis is axis.axes.xaxis else "y"
    axis.axes.set(**{f"{name}scale": "log"})
    axis.axes.set(**{f"{name}lim": limits})
    log_ticks(axis)


def _least(positive: Floats) -> float:
    """A prediction just after a dose may be 1e-20, which would leave the rest no room."""
    return float(max(positive.min(), np.quantile(positive, 0.02) / 100))


def points(axes: Axes, x: Floats, y: Floats, colour: str = BLUE) -> Artist:
    """Many points become an image, so that the file's size does not grow with the data."""
    many = len(x) > MOST_VECTOR_POINTS
    crowding = max(len(x), 1) / MOST_VECTOR_POINTS
    alpha, size = np.clip([0.5 * crowding**-0.35, 3 * crowding**-0.15], (0.06, 1.5), (0.55, 3.8))
    return axes.plot(x, y, "o", ms=size, mew=0, color=colour, alpha=alpha, rasterized=many)[0]


def trend(axes: Axes, x: Floats, y: Floats) -> None:
    """On the scales that the axes have."""
    across, up = axes.xaxis.get_transform(), axes.yaxis.get_transform()
    drawn = ((x > 0) | (axes.get_xscale() != "log")) & ((y > 0) | (axes.get_yscale() != "log"))
    if smooth := local_regression(across.transform(x[drawn]), up.transform(y[drawn])):
        along, height = across.inverted().transform(smooth[0]), up.inverted().transform(smooth[1])
        axes.plot(along, height, color=ORANGE, scaley=False)
