"""Reading records back. The file is locked while a reader is open, so keep its use short.

with reading(path) as reader:
    run_id = reader.resolve("last")
    fits = reader.rows(Fit, run_id, scenario=2, replicate=range(1, 51))
"""

import hashlib
import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from duckdb import DuckDBPyConnection

from covaria.registry import database
from covaria.registry.errors import Busy, RegistryError, Rejected
from covaria.registry.ingest import recover
from covaria.registry.records import (
    Candidate,
    Covariance,
    Data,
    Decision,
    Failure,
    Fit,
    Record,
    Replicate,
    Scenario,
    Setup,
    Structure,
)
from covaria.registry.tables import TABLES
from covaria.registry.verify import changed

R = TypeVar("R", bound=Record)

OF_A_REPLICATE: tuple[type[Record], ...] = (
    Fit,
    Covariance,
    Candidate,
    Decision,
    Failure,
    Replicate,
)
_REPLICATES = """
SELECT key, run_id, scenario, count(*) AS n FROM stored_scenarios JOIN (
    SELECT run_id, scenario
    FROM (SELECT DISTINCT run_id, scenario, replicate FROM stored_replicates)
    QUALIFY replicate = row_number() OVER (PARTITION BY run_id, scenario ORDER BY replicate)
) USING (run_id, scenario) WHERE key IN (SELECT unnest(string_split(?, ' ')))
GROUP BY ALL ORDER BY n DESC, run_id DESC
"""


class Reader:
    def __init__(self, path: Path, connection: DuckDBPyConnection, behind: bool) -> None:
        self.path, self.connection, self._behind = path, connection, behind

    def require_latest(self) -> None:
        """For what would be wrong, and not only late, without the runs that wait in a journal."""
        if self._behind:
            raise Busy(
                f"Another program holds {self.path}, so its latest runs cannot be added.\n"
                "Close it there."
            )

    def resolve(self, run: str) -> str:
        """The id of the run that an id, a unique prefix or `last` names."""
        if run == "last":
            found = self.column(
                "SELECT run_id FROM runs WHERE parent_run_id IS NULL AND status != 'refused' "
                "ORDER BY started_at DESC LIMIT 1"
            )
        else:
            query = "SELECT run_id FROM stored_runs WHERE starts_with(run_id, ?) ORDER BY 1 LIMIT 5"
            found = self.column(query, run.lower()) if run else []
        if run == "last" or not found:
            self.require_latest()
        if not found:
            missing = "no fit, search or study" if run == "last" else f"no run {run}"
            raise Rejected(f"The registry has {missing}.\n`covaria runs` lists what it has.")
        if len(found) > 1:
            raise Rejected(f"{run} starts several runs: {', '.join(found)}.\nGive more of the id.")
        return str(found[0])

    def rows(self, record: type[R], run_id: str, **where: str | int | range | None) -> list[R]:
        """A run's records of one type, in the order of writing. A range has steps of 1."""
        table = TABLES[record]
        tests, values = ["run_id = ?"], list[object]([run_id])
        for column, value in where.items():
            if value is None:
                tests.append(f'"{column}" IS NULL')
            else:
                tests.append(f'"{column}" BETWEEN ? AND ?')
                values += [value.start, value.stop - 1] if isinstance(value, range) else [value] * 2
        query = f"SELECT {table.selection} FROM {table.name} WHERE {' AND '.join(tests)}"
        found = self.connection.execute(f"{query} ORDER BY link, place", values).fetchall()
        return [table.revived(row) for row in found]

    def one(self, record: type[R], run_id: str, **where: str | int) -> R | None:
        return next(iter(self.rows(record, run_id, **where)), None)

    def fits_with(self, key: str) -> list[Fit]:
        """The fits computed by runs whose `Setup` has this key, with the run in `reused_from`."""
        table = TABLES[Fit]
        found = self.connection.execute(
            f"SELECT run_id, {table.selection} FROM stored_fits WHERE reused_from IS NULL "
            "AND run_id IN (SELECT run_id FROM stored_setups WHERE key = ?) ORDER BY link, place",
            [key],
        )
        fits = [table.revived(row)._replace(reused_from=run) for run, *row in found.fetchall()]
        edited = self._not_to_reuse({fit.reused_from for fit in fits}, Setup, Fit)
        return [fit for fit in fits if fit.reused_from not in edited]

    def setup_keys(self) -> set[str]:
        return set(self.column("SELECT DISTINCT key FROM stored_setups"))

    def replicates_with(self, keys: Iterable[str]) -> dict[str, tuple[str, int, int]]:
        """By a scenario's key: the run with the most replicates from 1 on without a gap, the
        scenario's number there, and how many."""
        best, sound = dict[str, tuple[str, int, int]](), dict[str, bool]()
        found = self.connection.execute(_REPLICATES, [" ".join(keys)]).fetchall()
        for key, run_id, scenario, count in found:
            if key not in best:
                if run_id not in sound:
                    kinds = (Scenario, Structure, *OF_A_REPLICATE)
                    sound[run_id] = not self._not_to_reuse([run_id], *kinds)
                if sound[run_id]:
                    best[key] = run_id, scenario, count
        return best

    def require_unchanged(self, run_id: str, *kinds: type[Record]) -> None:
        """For what would pass these records of a run on as sound."""
        if self._changed([run_id], kinds):
            raise RegistryError(
                f"Run {run_id} was changed after it was recorded, or is damaged.\n"
                "`covaria verify` says where. Run it again, or use a copy of the registry."
            )

    def _not_to_reuse(self, runs: Collection[str], *kinds: type[Record]) -> set[str]:
        found = self._changed(runs, kinds)
        for run_id in sorted(found):
            logging.getLogger("covaria").warning(
                f"Run {run_id} was changed after it was recorded, so nothing of it is reused. "
                "`covaria verify` says where."
            )
        return found

    def _changed(self, runs: Collection[str], kinds: Collection[type[Record]]) -> set[str]:
        """A copy without subject-level data lacks some tables on purpose."""
        if not runs:
            return set()
        [withheld] = self.column("SELECT withheld FROM covaria_registry")
        tables = [TABLES[kind] for kind in kinds]
        kept = [table for table in tables if not (table.withholdable and table.name in withheld)]
        return changed(self.connection, runs, kept)

    def digest(self, run_id: str) -> str:
        """Of the run's last link of the hash chain."""
        query = "SELECT digest FROM stored_links WHERE run_id = ? ORDER BY link DESC LIMIT 1"
        return str(self.column(query, run_id)[0])

    def children(self, run_id: str) -> list[str]:
        """The runs that name this one as their parent, the latest first."""
        query = "SELECT run_id FROM stored_runs WHERE parent_run_id = ? ORDER BY started_at DESC"
        return self.column(query, run_id)

    def data(self, sha256: str) -> Data:
        found = self.column("SELECT content FROM stored_data WHERE sha256 = ?", sha256)
        if not found:
            raise Rejected(
                "This copy of the registry was exported without subject-level data.\n"
                "Use the registry that it was made from."
            )
        if hashlib.sha256(found[0]).hexdigest() != sha256:
            raise RegistryError(
                f"The stored data with the hash {sha256} were changed, or are damaged.\n"
                "Use a copy of the registry, or run the spec on its data in a new one."
            )
        return Data(sha256, found[0])

    def column(self, query: str, *values: object) -> list[Any]:
        return [row[0] for row in self.connection.execute(query, values).fetchall()]


def _catch_up(path: Path) -> bool:
    """Takes in what killed or delayed runs left behind. False if another program prevents it."""
    if not path.parent.is_dir():
        raise Rejected(f"There is no folder {path.parent}.\nName the registry with --registry.")
    try:
        recover(path)
    except Rejected:
        raise
    except (RegistryError, OSError) as error:
        logging.getLogger("covaria").warning(f"The latest rows are still in a journal. {error}")
        return not isinstance(error, Busy)
    return True


def exists(path: Path) -> bool:
    """A journal may be all that there is of it so far."""
    _catch_up(path)
    return path.exists()


@contextmanager
def reading(path: Path, patience: float = database.PATIENCE) -> Iterator[Reader]:
    whole = _catch_up(path)
    if not path.exists():
        raise Rejected(
            f"There is no registry at {path}.\nRun a spec first, or name the file with --registry."
        )
    with database.opened(path, patience) as connection:
        yield Reader(path, connection, behind=not whole)
