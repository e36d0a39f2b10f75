"""Sections as users take them away: one page, and each figure and table as a file."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from covaria.compiler.errors import Refusal
from covaria.runtime.display import frame
from covaria.runtime.report.canvas import Canvas, drawn
from covaria.runtime.report.page import Chart, Item, Section, as_page
from covaria.runtime.report.table_files import WRITERS, named_tables
from covaria.runtime.runs.location import File
from covaria.runtime.runs.outputs import save_text, writing

if TYPE_CHECKING:
    from pandas import DataFrame

FORMATS = ("svg", "png", "pdf")


class Figures(Mapping[str, Canvas]):
    """Matplotlib figures by name. Each is drawn when it is first asked for."""

    def __init__(self, items: Iterable[Item]) -> None:
        self._charts = {item.name: item for item in items if isinstance(item, Chart)}
        self._drawn: dict[str, Canvas] = {}
        self._svgs: dict[Chart, bytes] = {}

    def unchanged(self, chart: Chart) -> bytes:
        """As SVG, without what a user did to the figure. The page and a file share one drawing."""
        if chart not in self._svgs:
            self._svgs[chart] = drawn(chart.draw).svg()
        return self._svgs[chart]

    def __getitem__(self, name: str) -> Canvas:
        if name not in self._drawn:
            self._drawn[name] = drawn(self._charts[name].draw)
        return self._drawn[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._charts)

    def __len__(self) -> int:
        return len(self._charts)

    def __repr__(self) -> str:
        return f"Figures({', '.join(self)})"

    def save(self, paths: list[Path]) -> list[Path]:
        """Each to its path, in the format that the suffix names."""
        for path, (name, chart) in zip(paths, self._charts.items(), strict=True):
            with writing():
                if figure_format(path.suffix[1:]) != "svg":
                    self[name].savefig(path)
                else:
                    path.write_bytes(
                        self[name].svg() if name in self._drawn else self.unchanged(chart)
                    )
        return paths


def figure_format(format: str) -> str:
    if format.lower() not in FORMATS:
        raise Refusal(f"figures cannot be saved as {format}", f"Use {', '.join(FORMATS)}.")
    return format.lower()


class Report:
    """`output` refuses a path that cannot be written, or that names an input."""

    def __init__(
        self,
        title: str,
        run: str,
        sections: Callable[[], Iterable[Section]],
        output: Callable[[File], Path],
    ) -> None:
        self.title, self.run = title, run
        self._make_sections, self._output = sections, output

    @cached_property
    def html(self) -> str:
        return as_page(self.title, self.run, self._sections, self.figures.unchanged)

    @cached_property
    def figures(self) -> Figures:
        return Figures(item for section in self._sections for item in section.items)

    @property
    def tables(self) -> dict[str, "DataFrame"]:
        """By name, with their cells as the page shows them, and all their rows."""
        return {name: frame(t.rows, t.header) for name, t in named_tables(self._sections).items()}

    def save(self, out: File) -> Path:
        return save_text(self._output(out), self.html)

    def save_figures(self, folder: File, format: str = "svg") -> list[Path]:
        """Writes each as `NAME.svg`, or in the other format, and makes the folder if need be."""
        return self.figures.save(self._paths(folder, self.figures, figure_format(format)))

    def save_tables(self, folder: File, format: str = "csv") -> list[Path]:
        """Writes each as `NAME.csv`, `NAME.docx` or `NAME.tex`, likewise."""
        if format not in WRITERS:
            raise Refusal(f"tables cannot be saved as {format}", f"Use {', '.join(WRITERS)}.")
        tables = named_tables(self._sections)
        paths = self._paths(folder, tables, format)
        with writing():
            for path, table in zip(paths, tables.values(), strict=True):
                WRITERS[format](table, path)
        return paths

    def __repr__(self) -> str:
        subject = f"Report of run {self.run}" if self.run else self.title
        return f"{subject}, with figures: {', '.join(self.figures) or 'none'}"

    def _repr_html_(self) -> str:
        """In a frame, so that the page's style stays out of the notebook's."""
        size = "width:100%;height:45em;border:0"
        return f'<iframe title="Report" style="{size}" srcdoc="{escape(self.html)}"></iframe>'

    def _paths(self, folder: File, names: Iterable[str], format: str) -> list[Path]:
        with writing():
            Path(folder).mkdir(parents=True, exist_ok=True)
        return [self._output(Path(folder, f"{name}.{format}")) for name in names]

    @cached_property
    def _sections(self) -> Sequence[Section]:
        return list(self._make_sections())
