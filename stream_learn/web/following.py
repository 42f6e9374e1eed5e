"""Keeps the service on a run's newest whole snapshot, and on the stream from there."""

import logging
import math
import threading
import time
from collections.abc import Mapping
from typing import NamedTuple

from stream_learn.base.errors import InputError, StreamLearnError, Unavailable
from stream_learn.commands.predict.opening import AnswerOptions
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.commands.serve.stream import Stream, is_streamed, lineage_of, without_tables
from stream_learn.engine.past import Past
from stream_learn.runs import find
from stream_learn.runs.find import NoRun
from stream_learn.runs.places import Place
from stream_learn.runs.store import Store

log = logging.getLogger(__name__)

_HANDOVER = 10.0  # seconds for which one run still answers while another's stream is read


class Serving(NamedTuple):
    model: StoredModel
    stream: Stream | None

    @property
    def past(self) -> Past | None:
        """The stream's, if it is followed. The snapshot's never stands in for it."""
        return self.stream.tail.past if self.stream else None


class Follower:
    """`serving` is replaced whole, so a request sees one snapshot or the next. A file's model stays."""

    def __init__(
        self,
        path: Place,
        name: str | None,
        threshold: float | None,
        allow_pickle: bool,
        fresh: bool = False,
        *,
        no_follow: bool = False,
        write: bool = False,
        kafka: Mapping[str, str] | None = None,
    ) -> None:
        if write and no_follow:
            raise InputError(
                "--write answers a row as it comes back from the topic, so not with --no-follow."
            )
        self.path, self.writes = path, write
        self.store = Store(path)
        self._choice = AnswerOptions(name, threshold, allow_pickle, fresh)
        self._no_follow, self._kafka = no_follow, kafka or {}
        self.serving: Serving | None = None
        self.trouble: str | None = f"There is no run at {path} yet."  # why there is no newer `predictor`
        self.away = False
        self.follows = True
        self._seen = dict[Place, float]()
        try:
            self._seen = self.store.newest()
            self._take(self._load())
            self.follows = self.store.exists()
        except NoRun:
            pass
        except Unavailable as error:
            self.away = True
            self.trouble = str(error)

    @property
    def predictor(self) -> StoredModel | None:
        return self.serving and self.serving.model

    def hindrance(self) -> str | None:
        """Why no request can be answered."""
        if not (serving := self.serving):
            return self.trouble
        return serving.stream.tail.trouble() if serving.stream else None

    def behind(self, serving: Serving | None) -> float:
        """Seconds by which its windows, lags and joins are behind the topic. NaN if it has none."""
        if serving and serving.stream:
            return serving.stream.tail.behind()
        return self.age() if serving and is_streamed(serving.model) else math.nan

    def follow(self, stop: threading.Event) -> None:
        """Until `stop` is set."""
        said = None
        while not stop.wait(self.store.poll_seconds):
            if self.follows:
                self._look()
            if self.serving and self.serving.stream and self.serving.stream.tail.settled.is_set():
                hindrance = self.hindrance()
                if hindrance and not said:
                    log.warning(f"{hindrance} It is not ready until it has caught up, or gets --no-follow.")
                elif said and not hindrance:
                    log.info("The server has caught up with the stream.")
                said = hindrance

    def close(self) -> None:
        if self.serving and self.serving.stream:
            self.serving.stream.close()

    def _look(self) -> None:
        try:
            files = self.store.newest()
            if files != self._seen or self.away:
                self._seen = files
                self.away = False
                self._take(self._load())
        except Exception as error:  # whatever is wrong with a new file, the old model is good
            trouble = self._in_words(error)
            self.away = isinstance(error, Unavailable)
            still = f"Still answering from {self.predictor.snapshot}." if self.predictor else "Not ready."
            if trouble != self.trouble:
                detail = "" if isinstance(error, StreamLearnError | OSError) else f" ({error!r:.300})"
                log.warning(f"{trouble} {still}{detail}")
            self.trouble = trouble

    def _in_words(self, error: Exception) -> str:
        """For callers and the page, to whom a library's own words mean nothing."""
        if isinstance(error, NoRun):
            return f"The run at {self.path} was moved or deleted."
        if isinstance(error, StreamLearnError):
            return f"{str(error).rstrip('.')}."
        if isinstance(error, OSError) and error.strerror:
            return f"Cannot read {error.filename or self.path}: {error.strerror}."
        return "The run's newest snapshot cannot be loaded."

    def age(self) -> float:
        """Seconds since the newest snapshot that answers was made. A fitted model has NaN."""
        made = [run.time for run in self.predictor.runs if run.time] if self.predictor else []
        return time.time() - max(made, default=math.nan)

    def _take(self, new: StoredModel) -> None:
        """Falling back past damaged or deleted files must not replace a model with an older one."""
        old = self.predictor
        if old and not self._seen and _records(new) < _records(old) and _id(new) == _id(old):
            raise NoRun(f"{self.path} is being deleted, and only its origin is left.")
        fell_back = any(file not in {run.path for run in new.runs} for file in self._seen)
        if not (old and fell_back and _records(new) < _records(old)):
            self._serve(new)
        damaged = fell_back and self.store.newest() == self._seen  # or a newer one has just come
        self.trouble = "The run's newest snapshot is damaged." if damaged else None

    def _serve(self, model: StoredModel) -> None:
        """The stream is read on, unless this is another run."""
        old = self.serving
        if old and lineage_of(old.model) == lineage_of(model):
            self.serving = Serving(model, old.stream)
            return
        stream = None
        if self._reads_on(model):
            stream = Stream(self.path, model, self._kafka, write=self.writes)
            stream.tail.settled.wait(_HANDOVER if old else 0)
        self.serving = Serving(model, stream)
        if old and old.stream:
            old.stream.close()

    def _reads_on(self, model: StoredModel) -> bool:
        return self.writes or (is_streamed(model) and not self._no_follow)

    def _load(self) -> StoredModel:
        found = find.newest(self.path)
        predictor = StoredModel([without_tables(it) for it in found], self._choice)
        if predictor.joins and not self._reads_on(predictor):
            predictor = StoredModel(found, self._choice)
        predictor.warm_up()
        return predictor


def _records(predictor: StoredModel) -> int:
    return sum(run.cursor.records for run in predictor.runs)


def _id(predictor: StoredModel) -> str | None:
    return predictor.runs[0].cursor.id if predictor.runs else None
