"""What `check` says of a study."""

from covaria.compiler.study.differences import differences
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.study_inputs import StudyInputs
from covaria.runtime.study.answers import labels
from covaria.runtime.study.simulated import Simulated


def outline(request: Request) -> list[str]:
    """What the study would do, once a trial of each scenario has been drawn."""
    inputs = StudyInputs(request)
    scenarios, lines = inputs.plan.scenarios, []
    for number, simulator in enumerate(inputs.simulators, 1):
        scenario = simulator.scenario
        Simulated(simulator).check()
        effects = "; ".join(labels(scenario).values()) or "no effect"
        size = (
            f"{scenario.settings.replicates:,} trials of {simulator.schedule.subjects:,} subjects"
        )
        lines += [f"Scenario {number}: {', '.join(filter(None, [scenario.label, size]))}"]
        lines += [f"  {line}" for line in (f"Truth: {effects}", *differences(scenario))]
    searches = sum(s.settings.replicates * len(s.procedures) for s in scenarios)
    return [*lines, f"{searches:,} searches in all, by {', '.join(scenarios[0].procedures)}."]
