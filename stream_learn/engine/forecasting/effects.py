"""The effect of columns that are known ahead, by a run's usual learners and their blend."""

from collections.abc import Iterator, Sequence

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, RecArray, nested, section
from stream_learn.base.kernel import kernel
from stream_learn.data.rows import Rows
from stream_learn.encoding.encoded import Encoded
from stream_learn.engine.forecasting.bands import BandBasis, StepBands, sampled
from stream_learn.engine.forecasting.columns import KnownColumns
from stream_learn.engine.models import Models
from stream_learn.engine.waiting.held import Held
from stream_learn.features.forecasts.forecasts import Forecasts, column
from stream_learn.mixing.mix import Recall
from stream_learn.timeline.events import Events
from stream_learn.timeline.rounds import Rounds

_TEACHING = 50_000  # rows of a round, which wait in memory. More learn a rare level sooner
_MOST_EVENTS = 16_384  # at once. A round of many series leaves all together
_MEMORY = 0.25  # of the rows so far, for the error that is left. Shorter narrows the bands sooner
_LONGEST_MEMORY = 50_000.0  # rows
_PRIOR_ROWS = 40.0  # that are taken to have left all of the error
_ROWS, _ERROR, _LEFT = range(3)  # the mean absolute error in spreads, and what the blend leaves of it


class Effects:
    """Its methods give the models' predictions as `[model, row]`, and then `[row, model, quantile]`."""

    def __init__(self, models: Models, forecasts: Forecasts, quantiles: Sequence[float]) -> None:
        self._models, self._columns = models, KnownColumns(forecasts, str(models.encoder.schema.options.time))
        self._bands = StepBands(forecasts.horizon, models.names, quantiles)
        self._horizon, self._held, self._rounds = forecasts.horizon, Held(), Rounds()
        self._errors = np.array([_PRIOR_ROWS, 1.0, 1.0])

    def run(self, rows: Rows, seqs: Ints, y: Floats, plain_band: Floats) -> tuple[Floats, Floats]:
        """For rows as they arrive. They are learnt after their round."""
        columns = self._columns
        teaches = columns.given(rows) & sampled(rows, seqs, self._horizon, _TEACHING)
        errors = np.where(teaches, columns.errors(rows, y), np.nan)
        self._held.add(self._models.encoder.lay_out(columns.features(rows), errors, ~np.isnan(errors)), seqs)
        expected, shares = [], []
        for events in _in_parts(self._rounds.advance(seqs, errors, rows.numbers[column("opens")] == 1)):
            played, left = self._held.play(events, self._teach), np.empty(len(events.seqs))
            said = played.predictions[: len(self._models.names), :, 0]
            _track(self._errors, played.rows, said[-1].copy(), left)
            expected.append(said[:, events.arrives])
            shares.append(left[events.arrives])
        centres = columns.corrected(rows, np.concatenate(expected, axis=1))
        basis = BandBasis.of(rows, np.where(columns.complete(rows), y, np.nan), np.concatenate(shares))
        return centres, self._widened(rows, centres, self._bands.run(rows, seqs, basis, centres), plain_band)

    def answer(self, rows: Rows, plain_band: Floats) -> tuple[Floats, Floats]:
        """Nothing changes."""
        each = self._models.predict(self._columns.features(rows), fresh=True, bare=True)
        centres = self._columns.corrected(rows, np.array([it.values[:, 0] for it in each.values()]))
        basis = BandBasis.of(rows, np.full(len(rows), np.nan), self._errors[_LEFT] / self._errors[_ERROR])
        return centres, self._widened(rows, centres, self._bands.answer(basis, centres), plain_band)

    def _teach(self, encoded: Encoded, recall: Recall | None) -> tuple[Floats, Floats]:
        out = np.zeros((len(self._models.names) + len(self._models.task.baselines), len(encoded.rows), 1))
        return out, self._models.teach(self._models.scale(encoded), out, recall)

    def _widened(self, rows: Rows, centres: Floats, quantiles: Floats, plain_band: Floats) -> Floats:
        """A row that lacks some columns gets the band of one that has none, around its own prediction."""
        moves = (centres - rows.numbers[column("forecast")]).T[:, :, None]
        wide = np.maximum(plain_band + moves, rows.numbers[column("floor")][:, None, None])
        return np.where(self._columns.complete(rows)[:, None, None], quantiles, wide)

    def dump(self) -> tuple[Arrays, Arrays]:
        """What it has learnt beside the models, and the rows that wait."""
        bands, banded = self._bands.dump()
        waiting = nested(rows=self._held.dump(), bands=banded) | {"pending": self._rounds.pending}
        return nested(bands=bands) | {"errors": self._errors}, waiting

    def restore(self, models: Sequence[str], learnt: Arrays, waiting: Arrays, *, same_blend: bool) -> None:
        """Take up the `dump` of those models."""
        self._bands.restore(models, section(learnt, "bands"), section(waiting, "bands"))
        self._errors = learnt["errors"]
        if waiting:
            self._held.restore(section(waiting, "rows"), with_answers=same_blend)
            self._rounds = Rounds(waiting["pending"])


def _in_parts(events: Events) -> Iterator[Events]:
    """At least one."""
    for start in range(0, max(len(events.seqs), 1), _MOST_EVENTS):
        yield Events._make(field[start : start + _MOST_EVENTS] for field in events)


@kernel
def _track(errors: Floats, rows: RecArray, said: Floats, left: Floats) -> None:
    """Write the share of the error that the blend has been leaving, and then take in each learnt row."""
    for i, row in enumerate(rows):
        left[i] = errors[_LEFT] / errors[_ERROR]
        if row.given > 0 and row.y != 0 and not np.isnan(said[i]):
            errors[_ROWS] += 1
            rate = 1 / min(_MEMORY * errors[_ROWS], _LONGEST_MEMORY)
            errors[_ERROR] += rate * (abs(row.y) - errors[_ERROR])
            errors[_LEFT] += rate * (abs(row.y - said[i]) - errors[_LEFT])
