"""Shows how learning goes: a live table on a terminal, and plain lines in a pipe."""

import logging
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from stream_learn.cli.terminal import table
from stream_learn.display.wording import figure

if TYPE_CHECKING:
    from stream_learn.commands.learn.worker import Worker
    from stream_learn.engine.engine import Engine
    from stream_learn.engine.scoring.standings import Loss

log = logging.getLogger(__name__)

_REDRAW_SECONDS = 0.25
_FIRST_LINE_SECONDS, _LINE_SECONDS = 1.0, 30.0  # the gap between lines doubles from one to the other


class Progress:
    """An observer of workers."""

    def __init__(self, live: Any) -> None:
        self._live, self._lock = live, threading.Lock()
        self._gap = _REDRAW_SECONDS if live else _FIRST_LINE_SECONDS
        self._last: dict[int | None, tuple[float, int]] = {}
        self._shown: dict[int | None, str] = {}

    def __call__(self, worker: "Worker", _: object) -> None:
        now, records = time.monotonic(), worker.run.cursor.records
        then, before = self._last.setdefault(worker.partition, (now, records))
        if now - then < self._gap or (records == before and not self._live and not worker.source.blocked):
            return
        self._last[worker.partition] = now, records
        from stream_learn.commands.learn.status import Status

        status = Status.of(worker, (records - before) / (now - then))
        measure = status.standings.measure.words if worker.run.engine.task.has_labels else None
        losses = status.standings.by()
        losses = losses | _beside_incumbent(worker.run.engine, losses, status.standings.measure.name)
        counts = {
            "alerts": status.alerts,
            "rejected": status.rejected,
            "clipped": status.clipped,
            "behind": status.lag,
        }
        facts = [f"{status.rows:,} rows", f"{status.rate:,.0f} a second"]
        facts += [f"{n:,} {what}" for what, n in counts.items() if n]
        whose = "" if worker.partition is None else f"Partition {worker.partition}: "
        line = whose + ", ".join(filter(None, [*facts, status.trouble]))
        if self._live:
            rows = ([name, it.recent, it.overall] for name, it in losses.items())
            with self._lock:
                scores = f"\n{table([measure, 'recent', 'overall'], rows)}" if measure else ""
                self._shown[worker.partition] = line + scores
                self._live.update("\n\n".join(self._shown.values()), refresh=True)
        else:
            self._gap = min(2 * self._gap, _LINE_SECONDS)
            pairs = (f"{name} {figure(it.recent)} ({figure(it.overall)})" for name, it in losses.items())
            scores = f" Recent (overall) {measure}: {', '.join(pairs) or 'none yet'}" if measure else ""
            log.info(f"{line}.{scores}")


def _beside_incumbent(engine: "Engine", losses: "Mapping[str, Loss]", measure: str) -> "dict[str, Loss]":
    """The losses on the incumbent's rows, where those are not the ones that are shown anyway."""
    if not engine.beside:
        return {}
    from stream_learn.engine.trial.verdict import measure_of

    own = measure_of(engine.beside)
    suffix = "" if own.name == measure else f" ({own.words})"
    shared = engine.beside.losses(own.name).items()
    return {f"{name} on the incumbent's rows{suffix}": it for name, it in shared if it != losses.get(name)}


@contextmanager
def showing_progress() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield Progress(None)
        return
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        yield Progress(live)
