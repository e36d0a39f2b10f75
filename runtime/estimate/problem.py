"""A compiled model joined to its data: all that the fits of one search have in common."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from hashlib import sha256

import numpy as np

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.model.writing import model_text
from covaria.compiler.settings.control import Control
from covaria.runtime.data.table import EventTable
from covaria.runtime.estimate.family_rows import rows_with_error_model
from covaria.runtime.estimate.loaded import LoadedModel
from covaria.runtime.estimate.support import uninformative_rows


class Problem(LoadedModel):
    """A loaded model whose every scored row has a likelihood.

    A table that is `checked` holds subjects of another problem of this model, so its rows do.
    """

    def __init__(
        self,
        model: Model,
        table: EventTable,
        control: Control,
        targets: Sequence[str] = (),
        checked: bool = False,
    ) -> None:
        super().__init__(model, table, control, targets)
        with_error_model = rows_with_error_model(self)
        self.n_other = int((table.events["scored"] & ~with_error_model).sum())
        """Observations whose terms of the OFV leave out no constant."""
        self.left_out = uninformative_rows(self, with_error_model & (not checked))
        """Rows whose prediction and variance are 0 whatever the parameters, and whose DV is 0."""
        if len(self.left_out):
            events = table.events.copy()
            events["scored"][self.left_out] = False
            self._load(replace(table, events=events))
            if not self.table.n_observations:
                cause = "every observation is 0 where the model must predict 0"
                raise Refusal(cause, "Check the doses and their times.", Position(table.file))

    @cached_property
    def _stacked(self) -> LoadedModel:
        subjects = np.tile(np.arange(self.table.n_subjects), self.model.subpopulations)
        return LoadedModel(self.model, self.table.take(subjects), self.control, self.targets)

    @property
    def by_subpopulation(self) -> LoadedModel:
        """With all subjects once for each subpopulation."""
        return self._stacked if self.model.subpopulations > 1 else self

    @property
    def code_hash(self) -> str:
        return self.compiled.code_hash

    @cached_property
    def model_hash(self) -> str:
        """Unlike the code, it differs with any start or bound."""
        return sha256(model_text(self.model).encode()).hexdigest()

    def __reduce__(self) -> tuple[object, ...]:
        """A worker loads the machine code from its own cache."""
        return Problem, (self.model, self.table, self.control, self.targets, True)

    def with_table(self, table: EventTable) -> "Problem":
        return Problem(self.model, table, self.control, self.targets)
