"""The arrays that the engine needs from a table, whatever the parameters and relations."""

from collections.abc import Iterator
from weakref import WeakKeyDictionary

import numpy as np

from covaria.compiler.errors import Position, Refusal
from covaria.compiler.model.definition import Model
from covaria.compiler.native.layout import Layout
from covaria.compiler.text.syntax import Name
from covaria.runtime.data.table import DOSE, EventTable, Flags, Floats, Integers
from covaria.runtime.estimate.job import Effect

MOST_ETAS = 200
"""Of one subject, counting those of each occasion."""
LARGEST_SAMPLE = 50
MOST_VALUES = 10_000_000
"""Held at once; more subjects are taken in turns."""


class TableArrays:
    """A subject's etas are those between subjects, then a set for each of its occasions."""

    def __init__(self, model: Model, table: EventTable, layout: Layout) -> None:
        events, firsts = table.events, table.starts[:-1]
        self.continues = np.diff(table.subject, prepend=-1) == 0
        self.columns = np.empty((len(events), len(layout.columns)))
        for i, (name, level) in enumerate(layout.columns):
            column = table.covariate(name)
            self.columns[:, i] = column.values if level is None else column.equals(level)
        self.eta_names: list[str] = []
        self.eta_of = np.empty((len(events), len(model.etas)), dtype=np.int64)
        self.omega_entry = self._lay_out_etas(model, table)
        self.model_eta = np.zeros(len(self.eta_names), dtype=np.int64)
        self.model_eta[self.eta_of] = np.arange(len(model.etas))
        self.timing = np.zeros(len(self.eta_names), dtype=np.int64)
        timed = layout.timing[len(model.thetas) :][: len(model.etas)]
        self.timing[self.eta_of[:, np.flatnonzero(timed)]] = 1
        self.kinked = bool(self.timing.any())
        """Whether any eta moves an event."""
        self._changes = self._changing(self.columns.T) | self._changing(self.eta_of.T)
        self._varying = WeakKeyDictionary[Effect, bool]()
        self.segment = np.cumsum(self._changes, dtype=np.int64)
        scored = events["scored"]
        self.ends = np.maximum.reduceat(np.arange(1, len(events) + 1) * scored, firsts)
        self.most_observations = int(np.add.reduceat(scored, firsts, dtype=np.int64).max())
        self.most_doses = int(np.add.reduceat(events["kind"] == DOSE, firsts, dtype=np.int64).max())
        self.n_observations = int(scored.sum())
        self.n_censored = int((events["censored"][scored] != 0).sum())
        self.sample = _samples(model, table)
        self.largest_sample = int(np.bincount(self.sample + 1)[1:].max(initial=0))
        if self.largest_sample > LARGEST_SAMPLE:
            line = int(events["line"][self.sample == np.bincount(self.sample + 1)[1:].argmax()][0])
            cause = f"a sample has more than {LARGEST_SAMPLE} correlated observations"
            raise Refusal(cause, "Check the column that `by` names.", Position(table.file, line))

    def varies(self, effect: Effect) -> bool:
        """Whether its term changes within a subject."""
        if (found := self._varying.get(effect)) is None:
            found = self._varying[effect] = bool(self._changing(effect.term[None]).any())
        return found

    def segments(self, terms: Floats) -> Integers:
        """Rows with the same inputs share a number. `terms` are further inputs."""
        return np.cumsum(self._changes | self._changing(terms), dtype=np.int64)

    def _changing(self, values: Floats | Integers) -> Flags:
        """Where any of [input, row] differs from that on the subject's row before."""
        bits = values.view(np.int64)  # so that NaN equals NaN
        changed: Flags = self.continues[: values.shape[1]].copy()
        changed[1:] &= (bits[:, 1:] != bits[:, :-1]).any(axis=0)
        return changed

    def _lay_out_etas(self, model: Model, table: EventTable) -> Integers:
        """Fills `eta_names` and `eta_of`. Returns each entry's place among the omega parameters."""
        names = [name for block in model.omegas for name in block.entries]
        places = {}
        blocks = sorted(model.omegas, key=lambda block: block.occasion is not None)
        for block, etas in [(each, etas) for each in blocks for etas in each.sets]:
            occasion = self._occasions(table, block.occasion)
            first, size = len(self.eta_names), len(block.etas)
            for i, eta in enumerate(etas):
                self.eta_of[:, model.etas.index(eta)] = first + occasion * size + i
            for k in range(occasion.max() + 1):
                self.eta_names += [f"{eta}[{k + 1}]" if block.occasion else eta for eta in etas]
                for name, (i, j) in block.entries.items():
                    places[first + k * size + i, first + k * size + j] = names.index(name)
                if len(self.eta_names) > MOST_ETAS:
                    cause = f"a subject has more than {MOST_ETAS} etas, counting each occasion's"
                    raise Refusal(
                        cause, "Group the rows into fewer occasions.", Position(table.file)
                    )
        entry = np.full((len(self.eta_names),) * 2, -1, dtype=np.int64)
        for (i, j), place in places.items():
            entry[i, j] = entry[j, i] = place
        return entry

    def _occasions(self, table: EventTable, column: str | None) -> Integers:
        """Each row's occasion, numbered from 0 within its subject."""
        if column is None:
            return np.zeros(len(table.subject), dtype=np.int64)
        values, code = np.unique(table.covariate(column).values, return_inverse=True)
        _, rank = np.unique(table.subject * len(values) + code, return_inverse=True)
        return np.asarray(rank - np.minimum.reduceat(rank, table.starts[:-1])[table.subject])


def _samples(model: Model, table: EventTable) -> Integers:
    """A number for each run of rows whose residuals are correlated, and -1 on other rows."""
    events, sample = table.events, np.full(len(table.events), -1, dtype=np.int64)
    stating = [endpoint for endpoint in model.endpoints if endpoint.correlations or endpoint.shared]
    if stating:
        names = {name for e in stating for name in (e.name, *dict(e.correlations))}
        involved = np.array([e.name in names for e in model.endpoints])[events["endpoint"]]
        rows = involved & events["scored"] & (events["censored"] == 0) & np.isnan(events["limit"])
        by = stating[0].sample
        key = table.covariate(by.name).values if isinstance(by, Name) else events["time"]
        if model.shared_errors:  # as with NONMEM's L2, any row with another value ends a sample
            key = np.cumsum(np.diff(key, prepend=np.nan) != 0)
        changed = np.diff(key[rows], prepend=np.nan) != 0
        sample[rows] = np.cumsum(changed | (np.diff(table.subject[rows], prepend=-1) != 0)) - 1
    return sample


def equal_groups(group: Integers, chosen: Flags) -> Iterator[Integers]:
    """The chosen rows as matrices [group, member], of groups with as many."""
    rows = np.flatnonzero(chosen)
    counts = np.bincount(group[rows])[group[rows]]
    for count in np.unique(counts):
        alike = rows[counts == count].reshape(-1, count)
        yield from np.array_split(alike, min(-(-alike.size * count // MOST_VALUES), len(alike)))
