"""A `data` block that was written for one file, applied to another that is to be simulated."""

import logging
from dataclasses import replace

from covaria.compiler.settings.data import EVENT_COLUMNS, DataSettings
from covaria.compiler.text.functions import CONSTANTS
from covaria.compiler.text.printer import expression_text
from covaria.compiler.text.walk import chained, names, operands
from covaria.runtime.data.faults import Faults
from covaria.runtime.data.reader import read_sheet
from covaria.runtime.data.source import Source


def suited(settings: DataSettings, source: Source) -> DataSettings:
    """Without what it says of columns that this file lacks, so that none need be made up."""
    if settings.columns:  # They go by their place, so none can be absent.
        return settings
    bare = replace(settings, renames={}, ignore=(), na_level=())
    expected = [*EVENT_COLUMNS, *settings.renames.values()]
    written = read_sheet(replace(source, readings=[]), bare, expected, Faults()).columns.keys()
    renames = {new: old for new, old in settings.renames.items() if old.lower() in written}
    known = {*written, *map(str.lower, (*renames, *CONSTANTS))}
    terms = []
    for term in operands(settings.keep, "&&") if settings.keep else ():
        if known.issuperset(map(str.lower, names(term))):
            terms.append(term)
        else:
            message = f"Not applied, as these data lack its columns: keep {expression_text(term)}."
            logging.getLogger("covaria").info(message)
    return replace(
        settings,
        keep=chained("&&", terms) if terms else None,
        renames=renames,
        ignore=tuple(name for name in settings.ignore if name.lower() in written),
        na_level=tuple(name for name in settings.na_level if name.lower() in known),
    )
