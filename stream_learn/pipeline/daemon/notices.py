"""What the log should say as a run goes on."""

import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from stream_learn.data import values
from stream_learn.pipeline.engine import Engine, Step

if TYPE_CHECKING:
    from stream_learn.pipeline.daemon.worker import Worker

log = logging.getLogger(__name__)

_ENOUGH_ROWS = 200
_MOST_NOTICES = 50


class Notices:
    """Logs each drift event, and each warning once."""

    def __init__(self) -> None:
        self._said: set[str] = set()

    def __call__(self, worker: "Worker", step: Step | None) -> None:
        if step is None:
            return
        for drift in step.drifts:
            log.info(f"Drift at row {drift['row']:,}: the error of {drift['model']} has risen.")
        for warning in _warnings(worker.run.engine, step) if len(self._said) < _MOST_NOTICES else ():
            if warning not in self._said:
                self._said.add(warning)
                log.warning(warning)


def _warnings(engine: Engine, step: Step) -> Iterator[str]:
    encoder, classes = engine.encoder, engine.encoder.classes
    for name in step.prepared.read.strays:
        yield f"Some cells of {name!r} are no {engine.schema.columns[name].kind}s. They are counted, and taken as missing."
    if len(engine.features.keys) == engine.recipe.inputs.max_keys and engine.schema.options.by:
        yield "--max-keys is reached. Further keys get the shared weights alone, and no lags."
    positive = values.level(engine.schema.options.positive)
    if positive and len(classes) == 2 and positive not in classes:
        yield f"--positive {positive!r} is neither of the classes, so {classes[1]!r} is taken."
    if encoder.rows >= _ENOUGH_ROWS and engine.recipe.late.labels and len(classes) == 1:
        yield (
            f"Only the class {classes[0]!r} has come so far. If the labels are positives alone, "
            "start a run with --label-wait and --default-label, which learns a row that gets none."
        )
