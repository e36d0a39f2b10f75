"""Population PK fits, covariate searches and simulation studies."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from covaria.compiler.errors import Refusal as Refusal
    from covaria.registry.errors import RegistryError as RegistryError
    from covaria.runtime.workflows.audit import export as export
    from covaria.runtime.workflows.audit import note as note
    from covaria.runtime.workflows.audit import runs as runs
    from covaria.runtime.workflows.audit import sql as sql
    from covaria.runtime.workflows.audit import tag as tag
    from covaria.runtime.workflows.audit import verify as verify
    from covaria.runtime.workflows.bootstrap import bootstrap as bootstrap
    from covaria.runtime.workflows.calibrate import calibrate as calibrate
    from covaria.runtime.workflows.check import check as check
    from covaria.runtime.workflows.compare import compare as compare
    from covaria.runtime.workflows.convert import convert as convert
    from covaria.runtime.workflows.diff import diff as diff
    from covaria.runtime.workflows.explore import explore as explore
    from covaria.runtime.workflows.exposure import exposure as exposure
    from covaria.runtime.workflows.fit import fit as fit
    from covaria.runtime.workflows.influence import influence as influence
    from covaria.runtime.workflows.init import init as init
    from covaria.runtime.workflows.intervals import profile as profile
    from covaria.runtime.workflows.intervals import sir as sir
    from covaria.runtime.workflows.kinds import show as show
    from covaria.runtime.workflows.mathematics import compile as compile
    from covaria.runtime.workflows.mathematics import objective as objective
    from covaria.runtime.workflows.relevance import relevance as relevance
    from covaria.runtime.workflows.replay import replay as replay
    from covaria.runtime.workflows.replicate_data import replicate_data as replicate_data
    from covaria.runtime.workflows.report import report as report
    from covaria.runtime.workflows.run import run as run
    from covaria.runtime.workflows.search import scm as scm
    from covaria.runtime.workflows.simulate import simulate as simulate
    from covaria.runtime.workflows.study import study as study
    from covaria.runtime.workflows.tables import tables as tables
    from covaria.runtime.workflows.vpc import vpc as vpc
    from covaria.runtime.workflows.why import why as why

# Each name is loaded when first used, since the engine and pandas take most of a second.
_MODULES = {
    "Refusal": "compiler.errors",
    "RegistryError": "registry.errors",
    "bootstrap": "runtime.workflows.bootstrap",
    "calibrate": "runtime.workflows.calibrate",
    "check": "runtime.workflows.check",
    "compare": "runtime.workflows.compare",
    "compile": "runtime.workflows.mathematics",
    "diff": "runtime.workflows.diff",
    "explore": "runtime.workflows.explore",
    "export": "runtime.workflows.audit",
    "exposure": "runtime.workflows.exposure",
    "fit": "runtime.workflows.fit",
    "convert": "runtime.workflows.convert",
    "influence": "runtime.workflows.influence",
    "init": "runtime.workflows.init",
    "note": "runtime.workflows.audit",
    "objective": "runtime.workflows.mathematics",
    "profile": "runtime.workflows.intervals",
    "relevance": "runtime.workflows.relevance",
    "replay": "runtime.workflows.replay",
    "replicate_data": "runtime.workflows.replicate_data",
    "report": "runtime.workflows.report",
    "run": "runtime.workflows.run",
    "runs": "runtime.workflows.audit",
    "scm": "runtime.workflows.search",
    "show": "runtime.workflows.kinds",
    "simulate": "runtime.workflows.simulate",
    "sir": "runtime.workflows.intervals",
    "sql": "runtime.workflows.audit",
    "study": "runtime.workflows.study",
    "tables": "runtime.workflows.tables",
    "tag": "runtime.workflows.audit",
    "verify": "runtime.workflows.audit",
    "vpc": "runtime.workflows.vpc",
    "why": "runtime.workflows.why",
}

if not TYPE_CHECKING:  # A type checker would otherwise accept any name.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'covaria' has no attribute {name!r}")
        return getattr(import_module(f"covaria.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return ["__version__", *_MODULES]
