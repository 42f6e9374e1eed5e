"""What `serve` tells Prometheus."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest
from starlette.exceptions import HTTPException

from stream_learn.web.following import Follower

_SECONDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
_MOST_NAMES = 200  # in each metric: callers choose them. Any others are counted under ""


class ServerMetrics:
    def __init__(self, follower: Follower) -> None:
        self._registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "stream_learn", "subsystem": "serve", "registry": self._registry}
        self._requests = Counter("requests", "Requests to /predict, /rows and /labels.", ["status"], **own)
        self._errors = Counter("errors", "Those of them that failed.", **own)
        self._rows = Counter("rows", "Rows that were answered.", **own)
        self._latency = Histogram("request_seconds", "Time to answer /predict.", buckets=_SECONDS, **own)
        self._writing = Histogram("write_seconds", "Likewise, /rows and /labels.", buckets=_SECONDS, **own)
        self._fields = _ByName(
            "unknown_fields", "Requests with a field that is new to the model.", "field", own
        )
        self._levels = _ByName("unknown_levels", "Rows with a level that is new to it.", "column", own)
        self._keys = _ByName("missing_keys", "Rows whose key a joined table lacks.", "column", own)
        ready = Gauge("ready", "1 while requests can be answered.", **own)
        ready.set_function(lambda: follower.hindrance() is None)
        behind = Gauge("behind_seconds", "How far windows, lags and joins are behind the topic.", **own)
        behind.set_function(lambda: follower.behind(follower.serving))
        age = Gauge("snapshot_age_seconds", "Time since the snapshot that answers was made.", **own)
        age.set_function(follower.age)
        ProcessCollector(registry=self._registry)

    @contextmanager
    def request(self, *, writes: bool = False) -> Iterator[None]:
        began = time.perf_counter()
        status = 500
        try:
            yield
            status = 200
        except HTTPException as error:
            status = error.status_code
            raise
        finally:
            (self._writing if writes else self._latency).observe(time.perf_counter() - began)
            self._requests.labels(status).inc()
            if status != 200:
                self._errors.inc()

    def count(self, answers: list[dict[str, Any]]) -> None:
        self._rows.inc(len(answers))
        self._fields.count(name for answer in answers[:1] for name in answer.get("unknown_fields", ()))
        self._levels.count(name for answer in answers for name in answer.get("unknown_levels", ()))
        self._keys.count(name for answer in answers for name in answer.get("missing_keys", ()))

    def text(self) -> bytes:
        return generate_latest(self._registry)


class _ByName:
    def __init__(self, name: str, text: str, label: str, own: dict[str, Any]) -> None:
        self._counter = Counter(name, text, [label], **own)
        self._met = set[str]()

    def count(self, names: Iterable[str]) -> None:
        for name in names:
            if len(self._met) < _MOST_NAMES and len(name) <= 100:
                self._met.add(name)
            self._counter.labels(name if name in self._met else "").inc()
