"""Fits the batch jobs on the first part of a window, and has every model predict the rest."""

import logging
import time
import tracemalloc
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from stream_learn.data.arrays import Floats
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.offline.fitted import Fitted
from stream_learn.offline.job import Job
from stream_learn.pipeline.comparison.replay import Replay
from stream_learn.pipeline.ensemble import Ensemble
from stream_learn.pipeline.fitting import with_keys
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)

FROZEN = "_frozen"


@dataclass
class Contest:
    """The held-out labels, and each model's predictions as `[row, class]`, in the order of `classes`."""

    classes: tuple[str, ...]
    y: Floats
    predictions: dict[str, Floats]
    fitted: dict[str, Fitted]
    costs: dict[str, dict[str, float]]


def hold(replays: Sequence[Replay], sources: Sequence[Source], jobs: Mapping[str, Job]) -> Contest:
    inputs, costs = replays[0].engine.recipe.inputs, {label: {"seconds": 0.0} for label in jobs}
    held_out: list[Iterator[tuple[bool, Rows]]] = []
    for replay, source in zip(replays, sources, strict=True):
        for is_test, rows in (rest := replay.rows(source)):
            if is_test:
                held_out.append(chain([(True, rows)], rest))
                break
            for label, job in jobs.items():
                began = time.perf_counter()
                job.add(with_keys(rows, inputs))
                costs[label]["seconds"] += time.perf_counter() - began
    fitted = {label: _finish(label, job, costs[label]) for label, job in jobs.items()}

    classes = Ensemble([replay.engine for replay in replays]).classes
    frozen = Ensemble([replay.frozen for replay in replays])
    pieces: dict[str, list[Floats]] = {}
    for replay in replays:
        own = tuple(replay.engine.encoder.classes) if frozen.classify else None
        for label, predicted in zip(replay.board.series, replay.test.predictions, strict=True):
            pieces.setdefault(label, []).append(_aligned(Prediction(predicted, own), classes))
    for _, rows in chain(*held_out):
        found = {label + FROZEN: said for label, said in frozen.predict(rows, frozen.labels).items()}
        found |= {label: model.predict(with_keys(rows, inputs)) for label, model in fitted.items()}
        for label, prediction in found.items():
            pieces.setdefault(label, []).append(_aligned(prediction, classes))
    y = np.concatenate([_labels(replay, classes) for replay in replays])
    predictions = {label: np.concatenate(parts) for label, parts in pieces.items()}
    return Contest(classes, y, predictions, fitted, _online_costs(replays) | costs)


def _finish(label: str, job: Job, cost: dict[str, float]) -> Fitted:
    log.info(f"Fitting {label}.")
    tracemalloc.start()
    try:
        began = time.perf_counter()
        fitted = job.finish()
        cost["seconds"] += time.perf_counter() - began
        cost["bytes"] = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    return fitted


def _online_costs(replays: Sequence[Replay]) -> dict[str, dict[str, float]]:
    members = {
        label: [r.engine.model.members[label] for r in replays] for label in replays[0].engine.model.members
    }
    return {
        label: {
            "seconds": sum(member.seconds for member in each),
            "bytes": sum(array.nbytes for member in each for array in member.dump().values()),
        }
        for label, each in members.items()
    }


def _labels(replay: Replay, classes: tuple[str, ...]) -> Floats:
    places = np.array([classes.index(name) for name in replay.engine.encoder.classes], np.float64)
    return places[replay.test.y.astype(int)] if classes else replay.test.y


def _aligned(prediction: Prediction, classes: tuple[str, ...]) -> Floats:
    if prediction.classes is None:
        return prediction.values
    aligned = np.zeros((len(prediction.values), max(len(classes), 2)))
    aligned[:, [classes.index(name) for name in prediction.classes]] = prediction.values[
        :, : len(prediction.classes)
    ]
    aligned[np.isnan(prediction.values[:, 0])] = np.nan
    return aligned
