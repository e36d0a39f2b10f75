"""A compiled model joined to its data: all that the fits of one search have in common."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.model.writing import model_text
from covaria.compiler.native.build import CompiledModel, compile_model
from covaria.compiler.settings.control import Control
from covaria.runtime.data.table import EventTable, Floats
from covaria.runtime.engine.library import engine
from covaria.runtime.engine.state import Code
from covaria.runtime.estimate.inputs import Inputs
from covaria.runtime.estimate.support import uninformative_rows

KERNELS = ("prepare", "initial", "rates", "switches", "decay", "flow", "matrix", "score", "weigh")
HIDDEN_STATE_FLOOR = 1e-3
"""A state that no endpoint reads needs no relative precision far below its peak."""


class Problem:
    """`targets` are the parameters that may take relations."""

    def __init__(
        self, model: Model, table: EventTable, control: Control, targets: Sequence[str] = ()
    ) -> None:
        self.model, self.control, self.targets = model, control, tuple(targets)
        events = table.events
        censoring = bool(events["censored"].any() or np.isfinite(events["limit"]).any())
        self.compiled = compile_model(model, self.targets, censoring)
        engine("evaluate")
        self.code = _code(self.compiled, model, control)
        self.modes: dict[object, Floats | None] = {}
        """The subjects' modes at recent starts, which the candidates of a step share."""
        self.table, self.inputs = table, Inputs(model, table, self.compiled.layout)
        self.left_out = uninformative_rows(self)
        """Rows whose prediction and variance are 0 whatever the parameters, and whose DV is 0."""
        if len(self.left_out):
            self.table = replace(table, events=events.copy())
            self.table.events["scored"][self.left_out] = False
            self.inputs = Inputs(model, self.table, self.compiled.layout)
            if not self.table.n_observations:
                cause = "every observation is 0 where the model must predict 0"
                raise Refusal(cause, "Check the doses and their times.", Position(table.file))

    @property
    def code_hash(self) -> str:
        return self.compiled.code_hash

    @cached_property
    def model_hash(self) -> str:
        """Unlike the code, it differs with any start or bound."""
        return sha256(model_text(self.model).encode()).hexdigest()

    def with_table(self, table: EventTable) -> "Problem":
        return Problem(self.model, table, self.control, self.targets)


def _code(compiled: CompiledModel, model: Model, control: Control) -> Code:
    layout, address = compiled.layout, compiled.library.address

    def each(name: str, count: int) -> object:
        return np.array([address(f"{name}{i}") for i in range(count)], dtype=np.int64)

    return Code(
        **{name: address(name) for name in KERNELS},
        dose=each("dose", len(model.states)),
        observe=each("observe", len(model.endpoints)),
        report=each("report", len(model.endpoints)),
        first_input=layout.first_input,
        linear=layout.linear,
        moving=layout.moving,
        reads_time=layout.reads_time,
        reads_doses=layout.reads_doses,
        sinks=np.array(layout.sinks, dtype=np.int64),
        floors=np.where(layout.observed, control.atol, max(control.atol, HIDDEN_STATE_FLOOR)),
        rtol=control.rtol,
        max_steps=control.max_steps,
        next_row_covariates=control.covs_interpolation == "nocb",
    )
