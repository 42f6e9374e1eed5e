"""Fits the batch jobs on the first part of a window, and has every model predict the rest."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.commands.compare.cost import Cost
from stream_learn.commands.compare.replay import Replay
from stream_learn.commands.fit import with_keys
from stream_learn.data.prediction import Prediction, with_bounds
from stream_learn.data.rows import Rows
from stream_learn.engine.ensemble import Ensemble
from stream_learn.offline.fitted import Fitted
from stream_learn.offline.job import Job
from stream_learn.streams.source import Source

FROZEN = "_frozen"


@dataclass
class Holdout:
    """The held-out labels, and each model's predictions as `[row, class]`, in the order of `classes`."""

    classes: tuple[str, ...]
    y: Floats
    weight: Floats
    predictions: dict[str, Floats]
    levels: tuple[float, ...]
    quantiles: dict[str, Floats]  # [row, level], with NaN for one that the model does not give
    fitted: dict[str, Fitted]
    costs: dict[str, Cost]


def predict(replays: Sequence[Replay], sources: Sequence[Source], jobs: Mapping[str, Job]) -> Holdout:
    inputs, costs = replays[0].engine.recipe.inputs, {name: Cost() for name in jobs}
    held_out: list[Iterator[tuple[bool, Rows]]] = []
    for replay, source in zip(replays, sources, strict=True):
        for is_test, rows in (rest := replay.rows(source)):
            if is_test:
                held_out.append(chain([(True, rows)], rest))
                break
            for name, job in jobs.items():
                with costs[name].timing():
                    job.add(with_keys(rows.without(inputs.schema.incumbent), inputs))
    fitted = {name: _finish(job, costs[name]) for name, job in jobs.items()}

    classes = Ensemble([replay.engine for replay in replays]).classes
    frozen = Ensemble([replay.frozen for replay in replays])
    levels, pieces = with_bounds(replays[0].engine.recipe.quantiles), defaultdict(list)
    for replay in replays:
        own = replay.engine.task.named_outputs()
        quantiles = chain(replay.test.quantiles.transpose(1, 2, 0), repeat(()))  # the baselines have none
        for name, values, said in zip(replay.board.series, replay.test.predictions, quantiles, strict=False):
            pieces[name].append(Prediction(values, own, dict(zip(levels, said, strict=False))))
    for _, rows in chain(*held_out):
        for name, said in frozen.predict(rows).items():
            pieces[name + FROZEN].append(said)
        for name, model in fitted.items():
            pieces[name].append(model.predict(with_keys(rows, inputs)))
    y = np.concatenate([_labels(replay, classes) for replay in replays])
    predictions = {name: np.concatenate([it.aligned(classes) for it in own]) for name, own in pieces.items()}
    bands = {name: np.concatenate([it.at(levels) for it in own]) for name, own in pieces.items()}
    weight = np.concatenate([replay.test.weight for replay in replays])
    return Holdout(classes, y, weight, predictions, levels, bands, fitted, _online_costs(replays) | costs)


def _finish(job: Job, cost: Cost) -> Fitted:
    with cost.watching_memory(), cost.timing():
        return job.finish()


def _online_costs(replays: Sequence[Replay]) -> dict[str, Cost]:
    costs = {name: Cost(0.0, 0) for name in replays[0].engine.learners}
    for replay in replays:
        for name, (seconds, size) in replay.costs.items():
            costs[name] = Cost(costs[name].seconds + seconds, (costs[name].bytes or 0) + size)
    return costs


def _labels(replay: Replay, classes: tuple[str, ...]) -> Floats:
    places = np.array([classes.index(name) for name in replay.engine.classes], np.float64)
    return places[replay.test.y.astype(int)] if classes else replay.test.y
