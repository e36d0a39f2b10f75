"""Small studies, as spec text, and their pieces."""

from covaria.compiler.spec import read_spec
from covaria.runtime.runs.request import Request
from covaria.runtime.runs.study_inputs import StudyInputs

BLOCKS = {
    "ini": "tcl <- log(2); tv <- log(20); eta.cl ~ 0.09; eta.v ~ 0.04; prop.sd <- 0.1",
    "model": "cl <- exp(tcl + eta.cl); v <- exp(tv + eta.v); linCmt() ~ prop(prop.sd)",
    "scm": "cl ~ power(WT); v ~ cat(SEX); saveModels <- FALSE",
    "population": "WT ~ lognormal(70, 0.25); SEX ~ categorical(male = 0.6, female = 0.4)",
    "design": "subjects <- 30; dose(100); sample(1, 6, 16)",
    "truth": "cl ~ 0.75 * power(WT)",
    "study": 'failures <- "count"; replicates <- 4',
}


def study_text(**changed):
    """A block that is None is left out."""
    blocks = {name: body for name, body in (BLOCKS | changed).items() if body is not None}
    return "".join(f"{name}({{ {body} }})\n" for name, body in blocks.items())


def search_text(**changed):
    return study_text(population=None, design=None, truth=None, study=None, **changed)


def scenarios(**changed):
    return read_spec(study_text(**changed), "a.model").study.scenarios


def simulator(data=None, **changed):
    return StudyInputs(Request.of(study_text(**changed), {"data": data})).simulators[0]
