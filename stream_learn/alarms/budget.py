"""The threshold that flags a given share of the rows, however their scores drift.

It is a quantile of the recent scores. Alerts that were too many or too few move that quantile, and so are
made up for.
"""

import math

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, rec_dtype

_RECENT_ALERTS, _FEWEST_RECENT = 20, 1000  # in the recent rows. Fewer follow drift sooner, and are noisier
_STORED_TIMES = 16  # as many rows, for a threshold that is to last
_MOST_SCORES = 1 << 20
_FEWEST_PERIOD = 100  # rows between two thresholds,
_BURST = 3  # unless they have had so many times their alerts
_REPAID = 0.5  # of the debt, within the recent rows
_MOST_DEBT = 3  # times their alerts, so that a long lull brings no flood

_UNSURE = 1.0  # the threshold while there are too few scores: only certainty reaches it, or a new incident

_LEDGER = rec_dtype(
    threshold="f8",
    debt="f8",  # alerts that were due, less those that were given
    rows="i8",  # under this threshold
    alerts="i8",
    all_rows="i8",
    all_alerts="i8",
)


class Budget:
    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._recent = min(max(math.ceil(_RECENT_ALERTS / rate), _FEWEST_RECENT), _MOST_SCORES)
        self._kept = min(_STORED_TIMES * self._recent, _MOST_SCORES)
        self._period = max(self._recent // _RECENT_ALERTS, _FEWEST_PERIOD)
        self._burst = math.ceil(_BURST * rate * self._period)
        self._scores, self._count = np.zeros(2 * self._kept), 0
        self._ledger = np.zeros(1, _LEDGER)
        self._ledger["threshold"] = _UNSURE

    @property
    def threshold(self) -> float:
        """For the very next row."""
        return float(self._ledger["threshold"][0])

    @property
    def alerts(self) -> int:
        return int(self._ledger["all_alerts"][0])

    def thresholds(self, scores: Floats) -> Floats:
        """Take in these rows' scores. A row is flagged from its threshold on. NaN is no candidate."""
        found = np.empty(len(scores))
        threshold, debt, rows, alerts, all_rows, all_alerts = self._ledger.item()
        start = 0
        while start < len(scores):
            part = scores[start : start + self._period - rows]
            flagged = np.flatnonzero(part >= threshold)[: self._burst - alerts]
            if alerts + len(flagged) == self._burst:
                part = part[: flagged[-1] + 1]
            found[start : start + len(part)] = threshold
            self._keep(part)
            start, rows = start + len(part), rows + len(part)
            alerts, all_alerts = alerts + len(flagged), all_alerts + len(flagged)
            if rows == self._period or alerts == self._burst:
                most = _MOST_DEBT * self._rate * self._recent
                debt = min(max(debt + self._rate * rows - alerts, -most), most)
                threshold = self._flagging(self._recent, _REPAID * debt / self._recent)
                rows = alerts = 0
        self._ledger[0] = threshold, debt, rows, alerts, all_rows + len(scores), all_alerts
        return found

    def lasting_threshold(self) -> float:
        """For a stored model: from as many rows as agree with the later ones, since more are less noisy.

        The first half of all rows is left out. A model that was still learning scored those otherwise.
        """
        rows = self._recent
        threshold = self._flagging(rows)
        while 2 * rows <= min(self._ledger["all_rows"][0] / 2, self._kept):
            longer = self._flagging(2 * rows)
            flagged, due = np.count_nonzero(self._latest(rows) >= longer), self._rate * rows
            if abs(flagged - due) > 2 * math.sqrt(due):
                break
            rows, threshold = 2 * rows, longer
        return threshold

    def _flagging(self, rows: int, more: float = 0.0) -> float:
        """The threshold that flags the rate, and so much `more`, of the latest rows' candidates."""
        scores = self._latest(rows)
        scores = scores[~np.isnan(scores)]
        if len(scores) * self._rate < 0.5:
            return _UNSURE
        rank = min(max(round((self._rate + more) * (len(scores) + 1)), 1), len(scores))
        return math.nextafter(np.partition(scores, -rank)[-rank], math.inf)

    def _keep(self, scores: Floats) -> None:
        if self._count + len(scores) > len(self._scores):
            self._scores[: self._kept], self._count = self._latest(self._kept), self._kept
        self._scores[self._count : self._count + len(scores)] = scores
        self._count += len(scores)

    def _latest(self, rows: int) -> Floats:
        return self._scores[max(self._count - min(rows, self._kept), 0) : self._count]

    def dump(self) -> Arrays:
        return {"scores": self._latest(self._kept), "ledger": self._ledger}

    def restore(self, arrays: Arrays, *, same_rate: bool) -> None:
        self._count = 0
        self._keep(arrays["scores"][-self._kept :])
        if same_rate:
            self._ledger[:] = arrays["ledger"].view(_LEDGER)
        else:
            self._ledger["all_rows"] = self._count
            self._ledger["threshold"] = self._flagging(self._recent)
