"""Fits the batch jobs on the first part of a window, and has every model predict the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from stream_learn.data.arrays import Floats
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.offline.fitted import Fitted
from stream_learn.offline.job import Job
from stream_learn.pipeline.comparison.cost import Cost
from stream_learn.pipeline.comparison.replay import Replay
from stream_learn.pipeline.ensemble import Ensemble
from stream_learn.pipeline.fitting import with_keys
from stream_learn.streams.source import Source

FROZEN = "_frozen"


@dataclass
class Contest:
    """The held-out labels, and each model's predictions as `[row, class]`, in the order of `classes`."""

    classes: tuple[str, ...]
    y: Floats
    predictions: dict[str, Floats]
    fitted: dict[str, Fitted]
    costs: dict[str, Cost]


def hold(replays: Sequence[Replay], sources: Sequence[Source], jobs: Mapping[str, Job]) -> Contest:
    inputs, costs = replays[0].engine.recipe.inputs, {label: Cost() for label in jobs}
    held_out: list[Iterator[tuple[bool, Rows]]] = []
    for replay, source in zip(replays, sources, strict=True):
        for is_test, rows in (rest := replay.rows(source)):
            if is_test:
                held_out.append(chain([(True, rows)], rest))
                break
            for label, job in jobs.items():
                with costs[label].timing():
                    job.add(with_keys(rows, inputs))
    fitted = {label: _finish(job, costs[label]) for label, job in jobs.items()}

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


def _finish(job: Job, cost: Cost) -> Fitted:
    with cost.watching_memory(), cost.timing():
        return job.finish()


def _online_costs(replays: Sequence[Replay]) -> dict[str, Cost]:
    costs = {}
    for label in replays[0].engine.model.members:
        each = [replay.engine.model.members[label] for replay in replays]
        state = sum(array.nbytes for member in each for array in member.dump().values())
        costs[label] = Cost(sum(member.seconds for member in each), state)
    return costs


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
