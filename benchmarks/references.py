"""Reference cases: a spec, and beside it in JSON the ranges that another tool's answer allows."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import pandas as pd

import covaria
from benchmarks.bench import Bench
from benchmarks.measure import job
from benchmarks.tables import Rows, at_least, figure, verdict

FOLDERS = ("core", "dosing", "hard", "methods", "nonmem-closed", "nonmem-ode", "search", "study")
"""Those of the group `references`. The other cases have groups of their own."""
MOST_SECONDS = 60
Json = dict[str, Any]
Check = tuple[str, bool]


def _cases(bench: Bench, pattern: str) -> Iterator[tuple[Path, Json]]:
    paths = sorted(bench.cases.glob(f"{pattern}.json")) if bench.cases else []
    for path in paths[:: 5 if bench.quick else 1]:
        want = json.loads(path.read_text(encoding="utf-8"))
        if "refusal" not in want:
            yield path.with_suffix(".model"), want


def _run(bench: Bench, path: Path, want: Json, *options: object) -> Any:
    settings = [word for setting in want.get("set", []) for word in ("--set", setting)]
    return bench.once(want["command"], path, *settings, *options, limit=MOST_SECONDS)


def nonmem(bench: Bench) -> Rows:
    for path, want in _cases(bench, "nonmem-*/*"):
        ours, theirs = _run(bench, path, want), want.get("nonmem_seconds")
        seconds = ours.json["seconds"]["estimate"]
        yield {
            "case": f"{path.parent.name.removeprefix('nonmem-')} {path.stem}",
            "agrees": verdict(all(met for _, met in _fit_checks(want, ours.json))),
            "Covaria s": figure(seconds),
            "MB": figure(ours.megabytes),
            "NONMEM s, other hardware": figure(theirs),
        } | at_least(theirs, seconds, 50)


def streams(bench: Bench) -> Rows:
    for folder, group in groupby(_cases(bench, "nonmem-runs/*/*"), lambda case: case[0].parent):
        row = {"run": folder.name, "at its estimates": "", "fit": ""}
        for path, want in group:
            start = ["--start", folder / want["start"]] if "start" in want else []
            column = "fit" if path.stem == "fit" else "at its estimates"
            try:
                ours = _run(bench, folder / want["spec"], want, *start).json
            except TimeoutError:
                row[column] = f"**stopped** after {MOST_SECONDS} s"
                continue
            row[column] = verdict(all(met for _, met in _fit_checks(want, ours)))
            if path.stem == "fit" and (theirs := want.get("nonmem_seconds", 0)) > 5:
                seconds = ours["seconds"]["estimate"]
                row |= {"Covaria s": figure(seconds), "NONMEM s, other hardware": figure(theirs)}
                row |= at_least(theirs, seconds, 50)
        yield row


def agreement(bench: Bench) -> Rows:
    def key(case: tuple[Path, Json]) -> tuple[str, str]:
        source = re.sub(r"run\w+\d of |(?<=the same start): .*", "", case[1]["source"])
        return case[0].parent.name, source

    found = [case for folder in FOLDERS for case in _cases(bench, f"{folder}/*")]
    for (folder, source), group in groupby(sorted(found, key=key), key):
        cases = {path.stem: list(_checks(bench, path, want)) for path, want in group}
        missed = [f"{case}: {name}" for case in cases for name, met in cases[case] if not met]
        yield {
            "cases": f"{folder}: {', '.join(cases) if len(cases) < 5 else f'{len(cases)} cases'}",
            "reference": source,
            "values compared": f"{sum(map(len, cases.values())):,}",
            "all agree": " ".join([verdict(not missed), *missed[:5]]),
        }


def _checks(bench: Bench, path: Path, want: Json) -> Iterator[Check]:
    match want["command"]:
        case "fit":
            yield from _fit_checks(want, _run(bench, path, want).json)
        case "scm":
            yield from _search_checks(want, _run(bench, path, want).json)
        case "study":
            yield _study_check(want, job("study", path, cores=2).json)
        case "simulate":
            rows = covaria.simulate(path, set=want.get("set", [])).rename(columns=str.lower)
            expected = pd.to_numeric(rows["expected"], errors="coerce").dropna()
            errors = (rows["pred"][expected.index] - expected).abs() / (expected.abs() + 1)
            yield from (("PRED", error <= want["prediction_tolerance"]) for error in errors)


def _within(value: float | None, limits: list[float]) -> bool:
    return value is not None and limits[0] <= value <= limits[1]


def _fit_checks(want: Json, fit: Json) -> Iterator[Check]:
    yield "status", fit["status"] in ("converged", "boundary", "evaluated")
    for name in want.keys() & {"ofv", "aic", "bic", "n_observations"}:
        yield name, _within(fit[name], want[name])
    for table in ("estimates", "se"):
        for name, limits in want.get(table, {}).items():
            yield f"{table} {name}", _within(fit[table].get(name), limits)


def _search_checks(want: Json, search: Json) -> Iterator[Check]:
    yield from _fit_checks(want, search["final"])
    pairs = [re.findall(r"[\w.]+", relation)[:3:2] for relation in search["selected"]]
    for name, found in (("selected", search["selected"]), ("selected_pairs", pairs)):
        if name in want:
            yield name, sorted(found) == sorted(want[name])
    tests = {(t["phase"], t["step"], t["relation"]): t for t in search["candidates"]}
    for row in want.get("candidates", []):
        test = tests.get((row["phase"], row["step"], row["relation"]), {})
        same = all(test.get(name) == row[name] for name in row.keys() & {"decision", "df"})
        yield row["relation"], same and _within(test.get("ofv"), row["ofv"])


def _study_check(want: Json, study: Json) -> Check:
    gaps = [
        abs(ours["exact_selection"]["rate"] - (row["psn"] + row["runscm"]) / 2)
        for row in want["scenarios"]
        for ours in study["scenarios"]
        if row["factors"].items() <= ours["factors"].items()
    ]
    mean = sum(gaps) / len(gaps)
    return f"rates differ by {mean:.3f}", mean <= want["mean_absolute_difference"]
