"""What axes are called, with the units that the `data` block gives."""

from covaria.runtime.analysis.panels import AFTER_DOSE, PREDICTED, TIME
from covaria.runtime.report.canvas import label
from covaria.runtime.results.vpc import shown_name
from covaria.runtime.runs.inputs import Inputs


class Labels:
    def __init__(self, inputs: Inputs) -> None:
        self._unit = inputs.unit

    def column(self, name: str, most: int = 32) -> str:
        return _with_unit(label(name, most), self._unit(name))

    def endpoint(self, name: str, text: str = "") -> str:
        """`text` stands in place of its name."""
        return _with_unit(label(text or shown_name(name), 32), self._unit(name))

    def axis(self, x: str, endpoint: str = "") -> str:
        if x in (TIME, AFTER_DOSE):
            return _with_unit(x.capitalize(), self._unit(TIME))
        return self.endpoint(endpoint, x.capitalize()) if x == PREDICTED else self.column(x)


def _with_unit(text: str, unit: str) -> str:
    return f"{text} ({label(unit, 16)})" if unit else text
