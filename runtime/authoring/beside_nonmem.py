"""What `check` adds for a control stream: our OFV at NONMEM's estimates, beside its own."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.nonmem.records import named
from covaria.compiler.text.printer import expression_text
from covaria.runtime.data.dosing_lines import idle_lines
from covaria.runtime.data.sheet import listed
from covaria.runtime.display import Part, counted, decimals, fields
from covaria.runtime.engine.state import EXPLORE, FOLLOW
from covaria.runtime.estimate.fit import fit
from covaria.runtime.estimate.job import FitJob
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.parameters import Parameters
from covaria.runtime.estimate.problem import Problem
from covaria.runtime.runs.inputs import Inputs
from covaria.runtime.runs.location import File
from covaria.runtime.runs.request import Request

_AGREEMENT = 0.01
_OTHER_OBJECTIVES = ("Stochastic Approximation", "Iterative Two Stage")
"""What NONMEM prints for these is not the integrated likelihood that our SAEM gives."""


class BesideNonmem(NamedTuple):
    file: str
    method: str = ""
    nonmem_ofv: float | None = None
    ofv: float | None = None
    message: str = ""

    def parts(self) -> Iterator[Part]:
        ofvs = {"NONMEM's OFV": self.nonmem_ofv, "Covaria's OFV": self.ofv}
        if self.nonmem_ofv is not None and self.ofv is not None:
            ofvs["difference"] = self.ofv - self.nonmem_ofv
        shown = {name: decimals(ofv) for name, ofv in ofvs.items() if ofv is not None}
        lines = {"method": self.method, **shown, "note": self.message}
        yield fields(f"At the final estimates in {self.file}", lines)


def results_beside(stream: str) -> Path | None:
    """NONMEM writes run1.ext beside run1.ctl, and bbr moves it into a folder run1."""
    path = Path(stream)
    places = path.parent / f"{path.stem}.ext", path.parent / path.stem / f"{path.stem}.ext"
    return next((place for place in places if place.is_file()), None)


def compared(request: Request, ext: File) -> BesideNonmem:
    from covaria.compiler.nonmem.results import read_final

    stream = request.spec.stream
    assert stream
    try:
        final, started = read_final(Path(ext)), request.started(ext)
        overrides = (*started.overrides, "control.maxOuterIterations=0")
        problem = Inputs.of(replace(started, overrides=overrides)).problem
        result = fit(problem, FitJob())
    except Refusal as refusal:
        return BesideNonmem(str(ext), message=f"They cannot be used: {refusal.cause}.")
    if result.status == "failed":
        return BesideNonmem(str(ext), final.method, final.ofv, None, result.message)
    message = ""
    foreign = [key for key, value in final.estimates.items() if value and key not in stream.initial]
    if foreign and not named(stream.records, "PRIOR"):
        message = f"The stream has no {foreign[0]}, so these results are of another model."
    elif final.method.startswith(_OTHER_OBJECTIVES):
        message = "This method prints another objective, so the two cannot be compared."
    elif result.ofv is not None and abs(result.ofv - final.ofv) > _AGREEMENT:
        message = _other_modes(problem)
    return BesideNonmem(str(ext), final.method, final.ofv, result.ofv, message)


def _other_modes(problem: Problem) -> str:
    """NONMEM takes the first mode of a subject's etas that it comes to, and Covaria the best."""
    if problem.control.est == "saem":
        return "Both are Monte Carlo estimates."
    parameters = Parameters(problem.model, FitJob())
    first, best = Objective(problem, parameters), Objective(problem, parameters)
    ofv = first(parameters.start, FOLLOW).ofv
    best(parameters.start, EXPLORE)
    moved = np.flatnonzero(np.abs(first.subject_ofv - best.subject_ofv) > _AGREEMENT / 10)
    if not (moved.size and np.isfinite(ofv)):
        return ""
    return (
        f"The etas of {counted(moved.size, 'subject')} "
        f"({listed((problem.table.subjects[i] for i in moved), 5)}) have a better mode than the "
        f"one that a search from 0 finds, which NONMEM makes. With that one the OFV is {ofv:.3f}."
    )


def unused_dosing(inputs: Inputs) -> Iterator[str]:
    for line in idle_lines(inputs.spec.model, inputs.dataset.table):
        yield f"line {line.at.line}: {expression_text(line.value)}, which no dose uses"
