"""Keeps the service on a run's newest whole snapshot."""

import logging
import threading
from pathlib import Path

from stream_learn.data.frames import from_records
from stream_learn.pipeline.predictor import Predictor, load
from stream_learn.snapshots.store import Store

log = logging.getLogger(__name__)

POLL_SECONDS = 0.25


class Follower:
    """`predictor` is replaced whole, so a request sees one snapshot or the next. A file is never followed."""

    def __init__(self, path: Path, label: str | None, threshold: float | None, allow_pickle: bool) -> None:
        self.path, self._label, self._threshold, self._allow_pickle = path, label, threshold, allow_pickle
        self._seen = self._files()
        self.predictor = self._load()

    def follow(self, stop: threading.Event) -> None:
        is_run = self.path.is_dir()
        while is_run and not stop.wait(POLL_SECONDS):
            try:
                if (files := self._files()) != self._seen:
                    self._seen = files
                    self._take(self._load())
            except Exception as error:  # whatever is wrong with a new file, the old model is good
                log.warning(f"{str(error).rstrip('.')}. Still answering from {self.predictor.snapshot}.")

    def _take(self, new: Predictor) -> None:
        """Falling back past a damaged file must not replace a model with an older one."""
        old = self.predictor
        fell_back = any(file not in {run.path for run in new.runs} for file, _ in self._seen)
        if not (fell_back and _records(new) < _records(old)):
            self.predictor = new

    def _load(self) -> Predictor:
        predictor = load(self.path, self._label, threshold=self._threshold, allow_pickle=self._allow_pickle)
        predictor.answers(from_records([{"x": {}}]))  # so that no request waits for a kernel to load
        return predictor

    def _files(self) -> list[tuple[Path, int]]:
        stores = (Store(self.path), *Store(self.path).partitions().values())
        return [(file, file.stat().st_mtime_ns) for store in stores for file in store.paths()[-1:]]


def _records(predictor: Predictor) -> int:
    return sum(run.trail.records for run in predictor.runs)
