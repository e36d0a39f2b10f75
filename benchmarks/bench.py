"""What the groups of one run share."""

from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from pathlib import Path

from benchmarks.measure import Measured, job
from benchmarks.peer import Answer, Peer
from benchmarks.workloads import SPECS, WARFARIN
from covaria.compiler.spec import load_spec


@dataclass
class Bench:
    peer: Peer
    cases: Path | None
    quick: bool
    previous: Path | None = None
    """The command of an earlier release."""
    _done: dict[tuple[object, ...], Measured] = field(default_factory=dict)

    def size(self, full: int) -> int:
        return max(full // 5, 1) if self.quick else full

    def spec(self, name: str) -> Path | None:
        """An example, or as `group/name` a reference case: None if there is no folder of those."""
        folder = self.cases if "/" in name else SPECS
        return folder and folder / f"{name}.model"

    def once(self, *words: object, limit: float = inf) -> Measured:
        """A job that several groups read."""
        if words not in self._done:
            self._done[words] = job(*words, limit=limit)
        return self._done[words]

    @cached_property
    def warfarin_fit(self) -> Answer:
        """nlmixr2's fit of the base model, which is the unit of several targets."""
        return self.peer.quicker(load_spec(WARFARIN))
