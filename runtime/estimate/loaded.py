"""A compiled model with a table loaded: all that a prediction needs."""

from collections.abc import Sequence

import numpy as np

from covaria.compiler.model.definition import Model
from covaria.compiler.native.build import CompiledModel, compile_model
from covaria.compiler.native.layout import LANES, REPORT_WIDTH, Needs
from covaria.compiler.settings.control import Control
from covaria.runtime.data.table import DOSE, EventTable
from covaria.runtime.engine.library import engine
from covaria.runtime.engine.state import BATCH, Code, Data
from covaria.runtime.engine.struct import Sizes
from covaria.runtime.engine.tableaux import POINTS
from covaria.runtime.estimate.arrays import TableArrays

KERNELS = ["prepare", "initial", "rates", "jacobian", "switches", "decay", "flow", "accumulate"]
KERNELS += ["matrix", "score", "weigh", "share", "carry", "covary", "eliminate"]
SPARE_TRAINS = 100
"""For repeats that differ from their row's dose, or doses in transit, under way at once."""
HIDDEN_STATE_FLOOR = 1e-3
"""A state that no endpoint reads needs no relative precision far below its peak."""


class LoadedModel:
    """`targets` are the parameters that may take relations."""

    def __init__(
        self, model: Model, table: EventTable, control: Control, targets: Sequence[str] = ()
    ) -> None:
        self.model, self.control, self.targets = model, control.suiting(model), tuple(targets)
        self.compiled = compile_model(model, self.targets, _needs(table))
        engine("evaluate")
        self.code = _code(self.compiled, model, control)
        self._load(table)

    def _load(self, table: EventTable) -> None:
        self.table = table
        self.arrays = arrays = TableArrays(self.model, table, self.compiled.layout)
        self.sizes = self._sizes()
        """That the engine's arrays go by, whatever the parameters."""
        self.data = Data(
            self.sizes,
            events=table.events,
            starts=table.starts,
            ends=arrays.ends,
            sample=arrays.sample,
            columns=arrays.columns,
            eta_of=arrays.eta_of,
            model_eta=arrays.model_eta,
            timing=arrays.timing,
        )

    def _sizes(self) -> Sizes:
        layout, arrays, subjects = self.compiled.layout, self.arrays, self.table.n_subjects
        n, q = len(layout.sinks), len(arrays.eta_names)
        return {
            "n": n,
            "q": q,
            "2 + q": 2 + q,
            "eta block": -(-q // LANES),
            "eta of the model": len(self.model.etas),
            "input": len(layout.direction),
            "column": arrays.columns.shape[1],
            "row": len(self.table.events),
            "subject": subjects,
            "subject + 1": subjects + 1,
            "batch": -(-subjects // BATCH),
            "observation": arrays.most_observations + 1,
            "earlier": SPARE_TRAINS if self.code.earlier.any() else 0,
            "slot": arrays.most_doses + SPARE_TRAINS,
            "endpoint": len(self.model.endpoints),
            "hazard": self.code.n_hazards,
            "member": arrays.largest_sample,
            "register": layout.registers,
            "carried": layout.carried,
            "switch": layout.switches,
            "field": layout.record_width,
            "reported": REPORT_WIDTH + len(layout.parameters) + layout.detail_width,
            "matrix entry": n * (n + 1) if layout.linear else 0,
            "jacobian entry": 0 if layout.linear else n * n,
            "unknown": 0 if layout.linear else POINTS * n,
        }


def _needs(table: EventTable) -> Needs:
    events = table.events
    censoring = events["censored"].any() or np.isfinite(events["limit"]).any()
    infusions = (events["kind"] == DOSE) & ((events["rate"] != 0) | (events["duration"] != 0))
    infused = tuple(sorted(set(events["compartment"][infusions].tolist())))
    return Needs(bool(censoring), infused, bool(events["steady"].any()))


def _code(compiled: CompiledModel, model: Model, control: Control) -> Code:
    layout, address = compiled.layout, compiled.library.address

    def each(name: str, count: int) -> object:
        return np.array([address(f"{name}{i}") for i in range(count)], dtype=np.int64)

    return Code(
        {"n": len(layout.sinks), "endpoint": len(model.endpoints)},
        **{name: address(name) for name in KERNELS},
        dose=each("dose", len(layout.sinks)),
        earlier=each("earlier", len(layout.sinks)),
        observe=each("observe", len(model.endpoints)),
        report=each("report", len(model.endpoints)),
        cumulative=np.array(layout.cumulative, dtype=np.int64),
        n_hazards=sum(state >= 0 for state in layout.cumulative),
        shared_errors=model.shared_errors,
        first_input=layout.first_input,
        linear=layout.linear,
        moving=layout.moving,
        reads_time=layout.reads_time,
        hazards_read_time=layout.hazards_read_time,
        reads_doses=layout.reads_doses,
        doses_read_time=layout.doses_read_time,
        cycles=layout.cycles,
        drifts=layout.drifts,
        sinks=np.array(layout.sinks, dtype=np.int64),
        floors=np.where(layout.observed, control.atol, max(control.atol, HIDDEN_STATE_FLOOR)),
        rtol=control.rtol,
        max_steps=control.max_steps,
        next_row_covariates=control.covs_interpolation == "nocb",
    )
