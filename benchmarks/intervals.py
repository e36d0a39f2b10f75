"""Do the intervals of `bootstrap`, `sir` and `profile` cover the truth?"""

from collections import defaultdict
from functools import partial

import numpy as np

import covaria
from benchmarks import workloads as w
from benchmarks.bench import Bench
from benchmarks.tables import Rows
from covaria.compiler.spec import load_spec

TRUTH, SUBJECTS = w.OWN / "oral.model", 40
METHODS = {
    "bootstrap": partial(covaria.bootstrap, replicates=200),
    "sir": partial(covaria.sir, samples=1000),
    "profile": covaria.profile,
}
GROUPS = {
    "typical values": ("tka", "tcl", "tv"),
    "variances": ("eta.ka", "eta.cl", "eta.v"),
    "residual SD": ("prop.sd",),
}


def coverage(bench: Bench) -> Rows:
    true, trials = load_spec(TRUTH).model.start, bench.size(60)
    covered: dict[tuple[str, str], list[bool]] = defaultdict(list)
    for seed in range(trials):
        data = w.simulated(TRUTH, w.single_dose(SUBJECTS), seed)
        fit = covaria.fit(TRUTH, data=data, set=["control.est=laplace"], workers=1)
        for method, run in METHODS.items():
            rows = {row["name"]: row for row in run(fit, workers=1).to_dict()["intervals"]}
            for name, value in true.items():
                covered[method, name].append(name in rows and _holds(rows[name], value))
    for method in METHODS:
        shares = {
            group: np.mean([covered[method, name] for name in names], axis=0)
            for group, names in GROUPS.items()
        }
        yield {"method": method, "trials": str(trials)} | {
            group: f"{100 * x.mean():.1f} ({100 * x.std(ddof=1) / trials**0.5:.1f})"
            for group, x in shares.items()
        }


def _holds(row: dict[str, float | None], value: float) -> bool:
    lower, upper = row["lower"], row["upper"]
    return (lower is None or lower <= value) and (upper is None or value <= upper)
