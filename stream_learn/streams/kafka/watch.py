"""Keeps an eye on topics from a thread of its own, so that reading never blocks on a broker that is away."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from stream_learn.base.errors import Unavailable
from stream_learn.data.batch import Position

log = logging.getLogger(__name__)

INTERVAL = 2.0  # seconds between surveys
TRUSTED = 3.0  # seconds for which a survey vouches that the topics are still the same
QUIET = 0.5  # seconds of trouble, such as a change of leader, that are not worth a log line
KEPT = 300  # surveys, by which a reader can tell how far behind it is


class Survey(NamedTuple):
    """The offsets that each partition held at one moment."""

    begun: float  # on the monotonic clock
    first: dict[int, int]
    end: dict[int, int]
    blocked: dict[int, int]  # how many offsets lie past an end, behind an open transaction, where any do


class TopicWatch:
    """Repeats a survey until it is closed, and waits out outages."""

    def __init__(self, survey: Callable[[], Survey]) -> None:
        self.latest: Survey | None = None
        self.away: str | None = None  # why Kafka does not answer
        self.open_since: dict[tuple[int, int], float] = {}  # by partition and a transaction's first offset
        self._survey, self._history = survey, deque[tuple[float, dict[int, int]]](maxlen=KEPT)
        self._expires = 0.0
        self._failure: Exception | None = None
        self._due, self._done = threading.Event(), threading.Event()
        self._closed = False
        threading.Thread(target=self._run, name="kafka-watch", daemon=True).start()

    def current(self, seconds: float) -> Survey | None:
        """A recent survey, if there is one within that time. Raises what a survey found to be wrong."""
        self._done.clear()
        if time.monotonic() > self._expires and not self._failure:
            self._done.wait(seconds)
        if self._failure:
            raise self._failure
        return self.latest if time.monotonic() <= self._expires else None

    def behind(self, position: Position) -> float:
        """The age of the first survey that a position has not reached, or of the last, if that is overdue.

        An open transaction hides whatever follows it, so its age counts too.
        """
        now, since = time.monotonic(), None
        for begun, ends in reversed(self._history.copy()):
            if all(position.get(number, (0, 0))[0] >= end for number, end in ends.items()):
                break
            since = begun
        if since is None and self.latest and now > self._expires:
            since = self.latest.begun
        return now - min([since or now, *self.open_since.values()])

    def hurry(self) -> None:
        self._due.set()

    def close(self) -> None:
        self._closed = True
        self.hurry()

    def _run(self) -> None:
        while not self._closed:
            self._due.clear()
            try:
                self.latest = self._patient_survey()
                self._expires = time.monotonic() + TRUSTED
                if self.latest:
                    self._date_transactions(self.latest)
                    self._history.append((self.latest.begun, self.latest.end))
            except Exception as error:  # raised again in the thread that reads
                self._failure = error
                return
            finally:
                self._done.set()
            self._due.wait(INTERVAL)

    def _date_transactions(self, survey: Survey) -> None:
        starts = [(number, survey.end[number]) for number in survey.blocked]
        self.open_since = {start: self.open_since.get(start, survey.begun) for start in starts}

    def _patient_survey(self) -> Survey | None:
        begun, backoff = time.monotonic(), 0.1
        while not self._closed:
            try:
                survey = self._survey()
            except Unavailable as error:
                self._expires = 0.0
                if not (self.away or self._closed) and time.monotonic() - begun > QUIET:
                    log.warning("%s Waiting for it to come back.", error)
                    self.away = str(error)
                time.sleep(backoff)
                backoff = min(2 * backoff, INTERVAL)
            else:
                if self.away:
                    log.warning("Kafka is back after %.0f s.", time.monotonic() - begun)
                    self.away = None
                return survey
        return None
