"""Telling the user what goes on: a bar in a terminal, plain lines in a job's log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from pipeline.errors import redact

if TYPE_CHECKING:
    from rich.progress import Progress as Bar

_LOG_INTERVAL_SECONDS = 10.0


def format_duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Progress:
    """Writes to standard error, and keeps the time that each stage took."""

    def __init__(self, visible: bool) -> None:
        from rich.console import Console

        self._console = Console(stderr=True, quiet=not visible, soft_wrap=True)
        self._bar: Bar | None = None
        self._stage, self._logged_at = "", 0.0
        self.seconds_by_stage: dict[str, float] = {}

    def say(self, text: str) -> None:
        self._console.print(redact(text), markup=False, highlight=False, emoji=False)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self._stage = name
        self._logged_at = started = time.monotonic()
        try:
            yield
        finally:
            if self._bar:
                self._bar.stop()
            self._bar = None
            self.seconds_by_stage[name] = round(time.monotonic() - started, 2)

    def update(self, fraction: float, detail: str) -> None:
        if self._console.is_terminal and not self._console.quiet:
            bar = self._bar = self._bar or self._start_bar()
            bar.update(bar.task_ids[0], completed=fraction, detail=detail)
        elif time.monotonic() - self._logged_at >= _LOG_INTERVAL_SECONDS:
            self._logged_at = time.monotonic()
            self.say(f"{self._stage}: {fraction:.0%}, {detail}")

    def _start_bar(self) -> "Bar":
        from rich import progress

        bar = progress.Progress(
            progress.TextColumn(self._stage),
            progress.BarColumn(bar_width=20),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
        )
        bar.add_task("", total=1.0, detail="")
        bar.start()
        return bar
