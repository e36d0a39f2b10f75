"""Sections of words, tables and figures, laid out as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from covaria.runtime.display import Part, Table, printable
from covaria.runtime.report.canvas import Canvas

MOST_ROWS, MOST_FIGURES = 300, 6


class Heading(NamedTuple):
    text: str


class Caution(NamedTuple):
    text: str


class Typeset(NamedTuple):
    lines: Sequence[tuple[str, str]]
    """The two sides of each, as MathML in which a user's names are already escaped."""


class Chart(NamedTuple):
    name: str
    """Of its file, and in the API. It holds no text from a user."""
    caption: str
    draw: Callable[[], Canvas]


Item = Part | Heading | Caution | Typeset | Chart


class Section(NamedTuple):
    title: str
    items: Sequence[Item]


def section(title: str, items: Iterable[Item]) -> Iterator[Section]:
    """Nothing, if it would be empty."""
    if kept := [item for item in items if not isinstance(item, Table) or item.rows]:
        yield Section(title, kept)


def numbered(name: str, number: int) -> str:
    """The name of one of a series of figures, counted from 0."""
    return f"{name}-{number + 1}" if number else name


def first_charts(name: str, caption: str, draws: Sequence[Callable[[], Canvas]]) -> Iterator[Chart]:
    """A series of figures, up to MOST_FIGURES."""
    if len(draws) > MOST_FIGURES:
        caption += f" Only the first {MOST_FIGURES} of {len(draws)} such figures are drawn."
    return (Chart(numbered(name, k), caption, draw) for k, draw in enumerate(draws[:MOST_FIGURES]))


def as_page(
    title: str, run: str, sections: Sequence[Section], svg: Callable[[Chart], bytes]
) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["kind"] = lambda item: type(item).__name__
    environment.filters["image"] = lambda chart: b64encode(svg(chart)).decode()
    template = environment.get_template("page.html")
    return printable(template.render(title=title, run=run, sections=sections, most_rows=MOST_ROWS))
