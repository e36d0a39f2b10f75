"""A report's tables as files for a spreadsheet, for Word and for LaTeX."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

from covaria.compiler.symbolic.notation import LATEX
from covaria.registry.csv_text import save_csv
from covaria.runtime.display import Table, frame, printable
from covaria.runtime.report.page import Section, numbered


def named_tables(sections: Iterable[Section]) -> dict[str, Table]:
    """Those with a header, named after their section: `estimates`, `estimates-2`."""
    found, counts = {}, Counter[str]()
    for title, items in sections:
        name = "-".join(re.findall("[a-z]+", title.lower()))[:60]
        for item in items:
            if isinstance(item, Table) and item.header and item.rows:
                found[numbered(name, counts[name])] = item._replace(title=item.title or title)
                counts[name] += 1
    return found


def _csv(table: Table, path: Path) -> None:
    save_csv(path, table.header, table.rows)


def _word(table: Table, path: Path) -> None:
    from docx import Document
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.shared import Pt

    sides = {"<": WD_ALIGN_PARAGRAPH.LEFT, ">": WD_ALIGN_PARAGRAPH.RIGHT}
    document = Document()
    about = document.core_properties
    about.author, about.comments = "Covaria", ""
    document.add_paragraph(printable(table.title), "Caption")
    grid = document.add_table(0, len(table.header), "Table Grid")
    for i, row in enumerate([table.header, *table.rows]):
        for cell, text, side in zip(grid.add_row().cells, row, table.align, strict=False):
            cell.paragraphs[0].alignment = sides[side]
            words = cell.paragraphs[0].add_run(printable(text))
            words.bold, words.font.size = i == 0, Pt(9)
    document.save(str(path))


def _latex(table: Table, path: Path) -> None:
    """For the package booktabs. After a line break, LaTeX would take [ or * for an option."""

    def text(cell: str) -> str:
        return "{}" * cell.startswith(("[", "*")) + LATEX.escaped(printable(cell))

    cells = frame([[*map(text, row)] for row in table.rows], [*map(text, table.header)])
    columns = table.align.translate(str.maketrans("<>", "lr"))
    written = cells.to_latex(index=False, column_format=columns, caption=text(table.title))
    path.write_text(written, encoding="utf-8")


WRITERS: dict[str, Callable[[Table, Path], None]] = {"csv": _csv, "docx": _word, "tex": _latex}
