"""What can go wrong with a registry. Each message says what to do."""

DAMAGED = "damaged"
"""The cause in the `Failure` of a run whose journal lost rows."""


class RegistryError(Exception):
    """The registry could not be read or written."""


class Rejected(RegistryError):
    """The file, run or query that was named cannot be used. Nothing was changed."""


class Busy(RegistryError):
    """Another program holds the file."""
