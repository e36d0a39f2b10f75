"""The engine's version: any edit to the numerical code outdates compiled code and stored fits."""

from covaria.compiler.sources import source_digest

ENGINE = source_digest("covaria.runtime.estimate.fit", "covaria.runtime.estimate.uncertainty")
