"""What a stored model says of the rows that it is asked about."""

import logging

from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.engine.predictor import Predictor

log = logging.getLogger(__name__)

_MOST_WARNINGS = 10


class Remarks:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self._said = predictor, set[str]()

    def warn(self, text: str, topic: str | None = None) -> None:
        """Once for each text or `topic`."""
        if (topic or text) not in self._said and len(self._said) < _MOST_WARNINGS:
            self._said.add(topic or text)
            log.warning(text + " Further warnings are left out." * (len(self._said) == _MOST_WARNINGS))

    def on_strays(self, rows: Rows) -> None:
        for name in rows.strays:
            self.warn(
                f"Some cells of {name!r} hold no {self._predictor.kind_of(name)}, and count as missing."
            )

    def on_answered(self, rows: Rows, prediction: Prediction) -> None:
        self.on_strays(rows)
        if self._predictor.features.pasts and (warning := self._predictor.schema.other_unit(rows.time)):
            self.warn(warning)
        if prediction.withheld:
            self.warn(f"A row gets no prediction if {prediction.withheld[1]}.")
        if prediction.clipped is not None and prediction.clipped.any():
            self.warn("Some numbers lie far outside all that was learnt, and are taken as nearer ones.")

    def on_levels(self, unknown: list[tuple[int, str, str]]) -> None:
        for column, level in {column: level for _, column, level in unknown}.items():
            self.warn(f"The model has never met {level!r} in {column!r}. Is it misspelt?", column)
