"""`--metrics-port`: `/metrics` for Prometheus, and `/health`."""

import math
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary
from wsgiref.simple_server import WSGIRequestHandler, make_server

import numpy as np
from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.core import Metric
from prometheus_client.exposition import ThreadingWSGIServer

from stream_learn.base.errors import InputError
from stream_learn.commands.learn.worker import Worker
from stream_learn.engine.engine import Engine
from stream_learn.engine.step import Step

STALLED_SECONDS = 30.0
_RECENT_ROWS = 1000.0
_MOST_COLUMNS = 200

# Counters begin at 0 when a process takes up a run. A restart goes back to a snapshot, so they would dip.
METRICS = {
    "rows_total": "Rows learnt.",
    "unlabelled_total": "Rows that were predicted and never learnt.",
    "rejected_total": "Records set aside.",
    "repeated_total": "Rows that came again, and were left out.",
    "clipped_total": "Rows that held an absurd value.",
    "stray_cells_total": "Cells that were not of their column's kind.",
    "missing_keys_total": "Rows whose key a joined table lacked.",
    "drift_events_total": "Lasting rises in a model's error.",
    "shift_events_total": "Lasting shifts in an input column.",
    "alerts_total": "Rows that were flagged, as anomalies or under --alert-rate.",
    "alert_threshold": "The score or probability from which the next row is flagged.",
    "new_columns_total": "Columns that were not there before.",
    "labels_total": "Late labels and waiting rows, by what became of them.",
    "run_rows": "Rows learnt over the run's life.",
    "consumer_lag": "Offsets that have yet to be read.",
    "blocked_offsets": "Those of them that lie behind an open transaction.",
    "kafka_up": "0 while the source or an output topic does not answer.",
    "labels_up": "0 while no default label is learnt, since labels have stopped or do not meet their rows.",
    "label_wait_exceeded": "1 while rows wait beyond --label-wait, since many labels come later.",
    "store_up": "0 while the run's bucket does not answer, or an upload is slow.",
    "snapshot_age_seconds": "Time since the last snapshot, or since this process took up the run.",
    "recent_loss": "RMSE or error rate over about the last 1,000 rows.",
    "recent_trial_loss": "The same over the last rows that have the --incumbent's prediction.",
    "recent_coverage": "The share of about the last 1,000 labels that lay within the 90% interval.",
    "labels_waiting": "Rows that wait for a label, and labels that wait for a row.",
    "missing_ratio": "The share of recent rows without a value in the column.",
    "mean_prediction": "The mean of recent predictions, or of the positive class's probability.",
    "last_label_age_seconds": "Time since a row was last learnt, or since this process took up the run.",
}

Sample = tuple[str, float, dict[str, str]]


class _Gauges:
    """What is watched beside a run's own state. It is not stored, and need not be exact."""

    def __init__(self, worker: Worker) -> None:
        self.began = self.labelled = self.progressed = time.time()
        self.position = worker.run.cursor.position
        self.missing: dict[str, float] = {}
        self.means: dict[str, float] = {}
        self.before = {_key(*sample): sample[1] for sample in _samples(worker, self) if "_total" in sample[0]}

    def add(self, worker: Worker, step: Step) -> None:
        engine, read, kept = worker.run.engine, step.prepared.read, step.prepared.kept
        if step.taught.rows["given"].any():
            self.labelled = time.time()
        if not len(kept):
            return
        share = -math.expm1(-len(kept) / _RECENT_ROWS)
        missing = {}
        for name, column in list(engine.schema.columns.items())[:_MOST_COLUMNS]:
            levels = read.categories.get(f"{name}.{column.parts[0]}" if column.parts else name)
            absent = levels.codes < 0 if levels is not None else np.isnan(read.numbers.get(name, np.nan))
            absent = np.diff(read.bags[name].bounds) == 0 if name in read.bags else absent
            missing[name] = np.broadcast_to(absent, len(read))[kept].mean()
        predicted = step.arrivals.predictions[: len(engine.names), :, engine.task.watched_output]
        known = predicted[:, ~np.isnan(predicted).any(axis=0)]
        self.missing = _smoothed(self.missing, missing, share)
        if known.size:
            self.means = _smoothed(
                self.means, dict(zip(engine.names, known.mean(axis=1), strict=False)), share
            )


def _key(name: str, _: float, labels: dict[str, str]) -> tuple[str, ...]:
    return name, *labels.values()


def _smoothed(old: dict[str, float], new: dict[str, float], share: float) -> dict[str, float]:
    return {name: float(value + (1 - share) * (old.get(name, value) - value)) for name, value in new.items()}


class DaemonMetrics:
    """An observer of workers, and the collector of their figures."""

    def __init__(self) -> None:
        self._gauges: WeakKeyDictionary[Worker, _Gauges] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def __call__(self, worker: Worker, step: Step | None) -> None:
        with self._lock:
            if worker not in self._gauges:
                self._gauges[worker] = _Gauges(worker)
            gauges = self._gauges[worker]
        if step:
            gauges.add(worker, step)
        if gauges.position != worker.run.cursor.position or not worker.lag():
            gauges.position, gauges.progressed = worker.run.cursor.position, time.time()

    def trouble(self) -> str | None:
        for worker, gauges in self._watched():
            if trouble := worker.trouble() or worker.source.held_up(STALLED_SECONDS):
                return trouble
            lag, idle = worker.lag(), time.time() - gauges.progressed
            if lag and idle > STALLED_SECONDS:
                where = " behind an open transaction" if worker.source.blocked else ""
                return f"{lag} offsets wait{where}, and none has been read for {idle:.0f} seconds"
        return None

    def remark(self) -> str | None:
        """Of something that the run has put right by itself."""
        overruns = (worker.label_overrun for worker, _ in self._watched())
        return next((f"ok. {overrun}" for overrun in overruns if overrun), None)

    def collect(self) -> Iterable[Metric]:
        families = {
            name: Metric(
                f"stream_learn_{name.removesuffix('_total')}",
                text,
                "counter" if "_total" in name else "gauge",
            )
            for name, text in METRICS.items()
        }
        for worker, gauges in self._watched():
            own = {} if worker.partition is None else {"partition": str(worker.partition)}
            for name, value, labels in _samples(worker, gauges):
                before = gauges.before.get(_key(name, value, labels), 0)
                families[name].add_sample(f"stream_learn_{name}", labels | own, value - before)
        return families.values()

    def _watched(self) -> list[tuple[Worker, _Gauges]]:
        with self._lock:
            return [(worker, gauges) for worker, gauges in self._gauges.items() if worker.working]


def _samples(worker: Worker, gauges: _Gauges) -> Iterator[Sample]:
    engine, now = worker.run.engine, time.time()
    late, beside = engine.waiting, engine.beside.losses() if engine.beside else {}
    plain = {
        "rows_total": engine.rows,
        "unlabelled_total": worker.unlabelled,
        "rejected_total": engine.counts.rejected,
        "clipped_total": engine.clipped,
        "new_columns_total": len(engine.schema.columns),
        "run_rows": engine.rows,
        "consumer_lag": worker.lag(),
        "blocked_offsets": worker.source.blocked,
        "kafka_up": not worker.kafka_trouble(),
        "labels_up": not worker.label_trouble,
        "label_wait_exceeded": bool(worker.label_overrun),
        "repeated_total": engine.counts.repeated,
        "store_up": not worker.writer.trouble,
        "snapshot_age_seconds": now - (worker.run.time or gauges.began),
        "last_label_age_seconds": now - gauges.labelled,
    }
    if (alerts := engine.alert_count) is not None:
        plain |= {"alerts_total": alerts, "alert_threshold": engine.threshold(engine.names[-1], fresh=True)}
    labelled: dict[tuple[str, str], Any] = {
        ("missing_keys_total", "column"): engine.counts.missing_keys,
        ("stray_cells_total", "column"): dict(list(engine.counts.strays.items())[:_MOST_COLUMNS]),
        ("drift_events_total", "model"): engine.board.alarms,
        ("shift_events_total", "column"): _shifts(engine),
        ("labels_waiting", "side"): {"rows": late.pop("waiting", 0), "labels": late.pop("labels_waiting", 0)},
        ("labels_total", "outcome"): late,
        ("recent_loss", "model"): {name: it.recent for name, it in engine.board.losses().items()},
        ("recent_trial_loss", "model"): {name: it.recent for name, it in beside.items()},
        ("recent_coverage", "model"): {name: it[0] for name, it in engine.board.coverages().items()},
        ("missing_ratio", "column"): gauges.missing,
        ("mean_prediction", "model"): gauges.means,
    }
    yield from ((name, value, {}) for name, value in plain.items())
    yield from (
        (name, value, {label: key})
        for (name, label), found in labelled.items()
        for key, value in found.items()
    )


def _shifts(engine: Engine) -> dict[str, int]:
    """With zeros, since Prometheus sees no increase in a counter's first sample."""
    quiet = dict.fromkeys(list(engine.schema.columns)[:_MOST_COLUMNS], 0)
    return quiet | dict(list(engine.watch.counts.items())[:_MOST_COLUMNS])


class _Quiet(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serving_metrics(host: str, port: int) -> Iterator[DaemonMetrics]:
    metrics, registry = DaemonMetrics(), CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)
    exposition = make_wsgi_app(registry)

    def app(environ: dict[str, Any], respond: Any) -> Iterable[bytes]:
        if environ["PATH_INFO"] != "/health":
            return exposition(environ, respond)
        trouble = metrics.trouble()
        respond("503 Service Unavailable" if trouble else "200 OK", [("Content-Type", "text/plain")])
        return [f"{trouble or metrics.remark() or 'ok'}\n".encode()]

    try:
        server = make_server(host, port, app, ThreadingWSGIServer, _Quiet)
    except OSError as error:
        raise InputError(
            f"Cannot serve metrics on {host}:{port}: {error.strerror}. Choose another port."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        try:
            yield metrics
        finally:
            server.shutdown()
