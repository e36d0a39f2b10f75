"""The items of $TABLE, and what a .phi file says of each subject."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covaria.compiler.errors import Refusal
from covaria.compiler.model.edit import with_start
from covaria.compiler.model.observing import observing
from covaria.compiler.native.layout import PREDICTION, STANDARDISED
from covaria.compiler.nonmem.dataset import read_items
from covaria.compiler.nonmem.records import named
from covaria.compiler.nonmem.translate import Stream, translate
from covaria.compiler.spec import stream_spec
from covaria.compiler.text.syntax import Name
from covaria.compiler.text.walk import assigned
from covaria.runtime.data.load import load_data
from covaria.runtime.data.table import DOSE, OBSERVATION, Floats
from covaria.runtime.engine.state import CURVATURE
from covaria.runtime.estimate.decorrelated import cwres, npde
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.objective import Objective
from covaria.runtime.estimate.predictions import Predictor
from covaria.runtime.estimate.shared_modes import explored
from covaria.runtime.runs.fitted import Fitted

_CODE = ("PK", "DES", "ERROR", "PRED")
_STEP = 1e-6


@dataclass
class TableItems:
    fitted: Fitted
    stream: Stream

    def __post_init__(self) -> None:
        self.problem, self.modes = self.fitted.inputs.problem, self.fitted.individuals.modes
        self.table, self.estimates = self.problem.table, self.fitted.attempt.result.estimates
        self.predictor = Predictor(self.problem, (), self.estimates)
        self.n_etas = len(re.findall(r"OMEGA\(\d+,1\)", " ".join(self.stream.initial)))
        self._places = _places(self.problem)

    @cached_property
    def etas(self) -> Floats:
        """[subject, NONMEM's eta]. One that Y does not depend on is 0."""
        etas = np.zeros((self.table.n_subjects, self.n_etas))
        etas[:, self._places] = self.modes[:, : len(self._places)]
        return etas

    @cached_property
    def objective(self) -> Objective:
        objective = explored(self.problem, self.fitted.attempt.job.at(self.fitted.attempt.result))
        objective(objective.parameters.start)
        objective.accept()
        return objective

    def covariances(self) -> Floats:
        """[subject, eta, eta] (omega⁻¹ + A)⁻¹, with the A of the method's OFV."""
        omega, size = self.predictor.omega, len(self._places)
        if self.problem.control.est in ("laplace", "saem"):
            likeliest, count = self.objective.chances.argmax(axis=0), self.table.n_subjects
            modes = self.objective.modes.known[likeliest * count + np.arange(count)]
            information = modes[:, :, CURVATURE:] / 2
        else:
            information = self._expected_information()
        found = np.zeros((self.table.n_subjects, self.n_etas, self.n_etas))
        solved = np.linalg.solve(np.eye(size) + omega @ information, omega[None])
        found[:, np.array(self._places, int)[:, None], self._places] = solved
        return found

    def values(self, names: Collection[str]) -> dict[str, Floats]:
        """By row, for those of the names that are known. The code's own variables come first."""
        found = self._variables(names)
        for name in set(names) - found.keys():
            if (values := self._given(name)) is not None:
                found[name] = values
        return found

    def _given(self, name: str) -> Floats | None:
        events, subject = self.table.events, self.table.subject
        if (eta := re.fullmatch("ETA?([0-9]{1,4})", name)) and 0 < int(eta[1]) <= self.n_etas:
            return self.etas[:, int(eta[1]) - 1].take(subject)
        item = read_items(named(self.stream.records, "INPUT"), False).kept.get(name, name)
        column = self.fitted.inputs.dataset.sheet.columns.get(item.lower())
        if column and item not in ("TIME", "MDV"):
            return np.nan_to_num(column.numbers)
        resets = events["reset"] & self.problem.arrays.continues
        dose, other = events["kind"] == DOSE, events["kind"] != OBSERVATION
        plain = {
            "TIME": events["time"],
            "MDV": ~events["scored"],
            "EVID": np.where(resets, 3 + dose, np.where(dose, 1, 2 * other)),
        }
        if item in plain:
            return np.asarray(plain[item], float)
        makers = (make for form, make in self._diagnostics().items() if re.fullmatch(form, item))
        make = next(makers, None)
        return make and np.nan_to_num(make())

    def _diagnostics(self) -> Mapping[str, Callable[[], Floats]]:
        """By the pattern of their names. As in NONMEM, a row without an observation has 0."""
        predictor, modes, size = self.predictor, self.modes, len(self._places)
        typical = np.where(np.arange(modes.shape[1]) < size, 0.0, modes)
        scored = self.table.events["scored"]
        dv = np.where(scored, self.table.events["dv"], np.nan)

        def predicted(etas: Floats, field: int = PREDICTION) -> Floats:
            return predictor.rows(etas, strict=False)[:, field]

        def shift() -> Floats:
            slopes = predictor.linearised(modes)[:, 2:]
            return np.asarray(np.nansum(slopes * modes[self.table.subject, :size], axis=1))

        return {
            "N?PREDI?": lambda: predicted(typical),
            "N?RESI?": lambda: dv - predicted(typical),
            "N?WRESI?": lambda: cwres(predictor, typical, scored),
            "CIPREDI?": lambda: predicted(modes),
            "CIRESI?": lambda: dv - predicted(modes),
            "CIWRESI?": lambda: np.where(scored, predicted(modes, STANDARDISED), 0),
            "CPREDI?": lambda: predicted(modes) + shift(),
            "CRESI?": lambda: dv - predicted(modes) - shift(),
            "CWRESI?": lambda: cwres(predictor, modes, scored),
            "NPDE": lambda: npde(self.problem, (), self.estimates),
            "OBJI": lambda: self.objective.subject_ofv[self.table.subject],
        }

    def _variables(self, names: Collection[str]) -> dict[str, Floats]:
        """The stream is translated again, with the code that only these variables need."""
        code = "\n".join(line.text for r in named(self.stream.records, *_CODE) for line in r.lines)
        own = sorted({*names} & {*re.findall(r"(\w+)\s*=", code.upper()), "F"})
        with suppress(Refusal):
            return self._computed(own) if own else {}
        found: dict[str, Floats] = {}
        for name in own:
            with suppress(Refusal):
                found |= self._computed([name])
        return found

    def _computed(self, names: list[str]) -> dict[str, Floats]:
        request = self.fitted.inputs.request
        text = re.sub(r"(?i)\bMIXEST\b", "MIXNUM", request.spec_text)  # the likeliest
        stream = translate(text, request.file, names)
        spec = stream_spec(stream, request.file, [o for o in request.overrides if o[:4] != "ini."])
        model, keys = spec.model, self.stream.keys
        names = [name for name in names if name in assigned(model.statements)]
        final = {own: self.estimates[keys[key]] for key, own in stream.keys.items() if key in keys}
        table = load_data(request.source(), model, spec.data, (), True, "nocb").table
        shown, found = observing(with_start(model, final), [*map(Name, names)]), {}
        for i, name in enumerate(names):
            table.events["endpoint"] = i
            loaded = LoadedModel(shown, table, spec.control)
            etas = np.hstack([self.etas[:, _places(loaded)], self.modes[:, len(self._places) :]])
            rows = Predictor(loaded, (), shown.start).rows(etas, strict=False)
            found[name] = np.nan_to_num(rows[:, PREDICTION])
        return found

    def _expected_information(self) -> Floats:
        scored, size = self.table.events["scored"], len(self._places)
        linear = self.predictor.linearised(self.modes)[scored]
        slopes = linear[:, 2:] / np.sqrt(linear[:, 1:2])
        terms = np.einsum("ri,rj->rij", slopes, slopes)
        if self.problem.control.est == "focei":
            steps = _STEP * np.eye(size, self.modes.shape[1])
            moved = [self.predictor.linearised(self.modes + step)[scored, 1] for step in steps]
            growth = np.log(np.reshape(moved, (size, len(linear))) / linear[:, 1]).T / _STEP
            terms += 0.5 * np.einsum("ri,rj->rij", growth, growth)
        information = np.zeros((self.table.n_subjects, size, size))
        np.add.at(information, self.table.subject[scored], terms)
        return information


def _places(loaded: LoadedModel) -> list[int]:
    """Of the model's etas among NONMEM's."""
    return [int(name.removeprefix("ETA")) - 1 for name in loaded.arrays.eta_names]
