"""Runs groups of benchmarks, and prints each as a Markdown table."""

import argparse
import shlex
import sys
import tempfile
import traceback
from contextlib import chdir
from pathlib import Path
from time import perf_counter

from benchmarks import (
    accuracy,
    choices,
    commands,
    coverage,
    fits,
    intervals,
    outcomes,
    overheads,
    previous,
    references,
    searches,
    studies,
)
from benchmarks.bench import Bench
from benchmarks.peer import Peer
from benchmarks.tables import markdown, stamp, write

GROUPS = {
    "previous": previous.beside_previous,
    "search": searches.warfarin,
    "fits": fits.beside_peer,
    "likelihoods": outcomes.beside_peers,
    "nonmem": references.nonmem,
    "growth": fits.growth,
    "wide-search": searches.wide,
    "choices": choices.beside_pydarwin,
    "studies": studies.short,
    "long-studies": studies.long,
    "overheads": overheads.overheads,
    "commands": commands.every_command,
    "references": references.agreement,
    "streams": references.streams,
    "starts": accuracy.starts,
    "scaling": accuracy.scaling,
    "recovery": accuracy.recovery,
    "coverage": coverage.coverage,
    "intervals": intervals.coverage,
    "outcomes": outcomes.operating,
    "structures": choices.structures,
    "choice-rates": choices.rates,
}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"all, or some of: {', '.join(GROUPS)}")
    add("--rscript", default="Rscript", help="the command line that starts R with nlmixr2")
    add("--no-peer", action="store_true", help="measures Covaria alone")
    add("--cases", type=Path, help="the folder of reference cases; without it they are skipped")
    add("--previous", type=Path, help="the covaria command of an earlier release")
    add("--quick", action="store_true", help="a fifth of the subjects, replicates and starts")
    add("--write", action="store_true", help="also puts the tables into the pages in docs/")
    chosen = parser.parse_args()
    if unknown := set(chosen.groups) - set(GROUPS):
        parser.error(f"unknown group {', '.join(unknown)}; the groups are {', '.join(GROUPS)}")
    if chosen.cases and not (chosen.cases / "core").is_dir():
        parser.error(f"{chosen.cases} is not a folder of reference cases")
    if chosen.write and chosen.quick:
        parser.error("only figures at full size are written; leave out --quick")
    return chosen


def main() -> int:
    chosen, failed = options(), False
    cases = chosen.cases and chosen.cases.resolve()
    earlier = chosen.previous and chosen.previous.absolute()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        peer = Peer([] if chosen.no_peer else shlex.split(chosen.rscript))
        bench = Bench(peer, cases, chosen.quick, earlier)
        for name in chosen.groups or GROUPS:
            started, rows = perf_counter(), []
            try:
                for row in GROUPS[name](bench):
                    rows.append(row)
                    print(*filter(None, row.values()), sep=" | ", file=sys.stderr)
            except Exception:  # The other groups are still worth their half hour.
                traceback.print_exc()
                failed = True
                print(f"## {name} (stopped by an error)\n\n{markdown(rows)}\n", flush=True)
                continue
            table = f"{markdown(rows)}\n\n{stamp(peer.version, perf_counter() - started)}"
            print(f"## {name}\n\n{table}\n", flush=True)
            if chosen.write and rows:
                write(name, table)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
