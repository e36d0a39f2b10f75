"""What the commands that use workers have in common."""

from pathlib import Path
from typing import Any

import covaria


def perform(
    name: str,
    subject: Path | str,
    json: bool,
    workers: int | None,
    scheduler: str | None,
    restart: bool,
    registry: Path | None,
    **options: Any,
) -> None:
    """Calls `covaria.NAME` with a progress bar, and prints its result."""
    from covaria.cli.terminal import present, working

    running = {"workers": workers, "scheduler": scheduler, "restart": restart, "registry": registry}
    with working() as progress:
        result = getattr(covaria, name)(subject, progress=progress, **running, **options)
    present(result, json)
