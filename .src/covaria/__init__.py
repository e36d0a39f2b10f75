"""Population PK fits, covariate searches and simulation studies."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from covaria.compiler.errors import Refusal as Refusal
    from covaria.registry.errors import RegistryError as RegistryError
    from covaria.runtime.authoring.check import check as check
    from covaria.runtime.authoring.convert import convert as convert
    from covaria.runtime.authoring.explore import explore as explore
    from covaria.runtime.authoring.init import init as init
    from covaria.runtime.authoring.mathematics import compile as compile
    from covaria.runtime.authoring.mathematics import objective as objective
    from covaria.runtime.authoring.tables import tables as tables
    from covaria.runtime.review.audit import export as export
    from covaria.runtime.review.audit import note as note
    from covaria.runtime.review.audit import runs as runs
    from covaria.runtime.review.audit import sql as sql
    from covaria.runtime.review.audit import tag as tag
    from covaria.runtime.review.audit import verify as verify
    from covaria.runtime.review.compare import compare as compare
    from covaria.runtime.review.diff import diff as diff
    from covaria.runtime.review.relevance import relevance as relevance
    from covaria.runtime.review.replay import replay as replay
    from covaria.runtime.review.replicate_data import replicate_data as replicate_data
    from covaria.runtime.review.report import report as report
    from covaria.runtime.review.why import why as why
    from covaria.runtime.workflows.bootstrap import bootstrap as bootstrap
    from covaria.runtime.workflows.calibrate import calibrate as calibrate
    from covaria.runtime.workflows.exposure import exposure as exposure
    from covaria.runtime.workflows.fit import fit as fit
    from covaria.runtime.workflows.influence import influence as influence
    from covaria.runtime.workflows.kinds import show as show
    from covaria.runtime.workflows.profile import profile as profile
    from covaria.runtime.workflows.run import run as run
    from covaria.runtime.workflows.search import scm as scm
    from covaria.runtime.workflows.simulate import simulate as simulate
    from covaria.runtime.workflows.sir import sir as sir
    from covaria.runtime.workflows.study import study as study
    from covaria.runtime.workflows.vpc import vpc as vpc

# Each name is loaded when first used, since the engine and pandas take most of a second.
_MODULES = {
    "Refusal": "compiler.errors",
    "RegistryError": "registry.errors",
    "bootstrap": "runtime.workflows.bootstrap",
    "calibrate": "runtime.workflows.calibrate",
    "check": "runtime.authoring.check",
    "compare": "runtime.review.compare",
    "compile": "runtime.authoring.mathematics",
    "diff": "runtime.review.diff",
    "explore": "runtime.authoring.explore",
    "export": "runtime.review.audit",
    "exposure": "runtime.workflows.exposure",
    "fit": "runtime.workflows.fit",
    "convert": "runtime.authoring.convert",
    "influence": "runtime.workflows.influence",
    "init": "runtime.authoring.init",
    "note": "runtime.review.audit",
    "objective": "runtime.authoring.mathematics",
    "profile": "runtime.workflows.profile",
    "relevance": "runtime.review.relevance",
    "replay": "runtime.review.replay",
    "replicate_data": "runtime.review.replicate_data",
    "report": "runtime.review.report",
    "run": "runtime.workflows.run",
    "runs": "runtime.review.audit",
    "scm": "runtime.workflows.search",
    "show": "runtime.workflows.kinds",
    "simulate": "runtime.workflows.simulate",
    "sir": "runtime.workflows.sir",
    "sql": "runtime.review.audit",
    "study": "runtime.workflows.study",
    "tables": "runtime.authoring.tables",
    "tag": "runtime.review.audit",
    "verify": "runtime.review.audit",
    "vpc": "runtime.workflows.vpc",
    "why": "runtime.review.why",
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'covaria' has no attribute {name!r}")
        return getattr(import_module(f"covaria.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return ["__version__", *_MODULES]
