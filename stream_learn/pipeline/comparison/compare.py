"""The comparison, from a run's folder to its result as data."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from stream_learn.data import values
from stream_learn.data.errors import InputError
from stream_learn.data.spec import Spec
from stream_learn.learners.encoded import ROW
from stream_learn.learners.encoder import positive_of
from stream_learn.offline.registry import JOBS
from stream_learn.pipeline.comparison import contest, figures, verdict
from stream_learn.pipeline.comparison.contest import FROZEN, Contest
from stream_learn.pipeline.comparison.replay import Replay, TooFewRows, replay
from stream_learn.pipeline.comparison.window import window_of
from stream_learn.pipeline.fitting import BatchModel, begin_job
from stream_learn.pipeline.runs import find
from stream_learn.pipeline.runs.run import Run
from stream_learn.pipeline.runs.summary import strict, summarise
from stream_learn.pipeline.scoring.board import Scoreboard
from stream_learn.pipeline.settings import CompareOptions
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)

ALWAYS = ("ols", "gmdh")


def compare(folder: Path, options: CompareOptions, kafka: Mapping[str, str]) -> dict[str, Any]:
    """The result, with what the report draws under `figures`. The batch models are saved in `RUN/batch`."""
    specs = {spec.label: spec for spec in map(Spec.parse, (*ALWAYS, *options.model))}
    for spec in specs.values():
        spec.build(JOBS)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name the run's folder.")
    ends = [run for run in find.runs_at(folder, allow_pickle=options.allow_pickle) if run.trail.records]
    if not ends:
        raise TooFewRows(f"{folder} has not learnt any rows yet.")
    inputs = ends[0].engine.recipe.inputs
    if taken := [label for label in specs if label.removesuffix(FROZEN) in ends[0].engine.board.series]:
        raise InputError(f"The label {taken[0]!r} is taken. Give the model another with its name= option.")
    jobs = {
        label: begin_job(
            spec,
            inputs,
            *((options.formula, options.start) if spec.kind == "curve" else (None, None)),
            log.info,
        )
        for label, spec in specs.items()
    }
    with ExitStack() as stack:
        played = _replays(ends, [stack.enter_context(_source_of(end, kafka)) for end in ends], options)
        replays = [it for it, _ in played]
        held = contest.hold(replays, [source for _, source in played], jobs)
    saved = {}
    for label, fitted in held.fitted.items():
        if fitted.storable:
            saved[label] = folder / "batch" / (re.sub(r"[^\w-]", "_", label) + ".npz")
            BatchModel(fitted, inputs, replays[0].opening.engine.features, ends[0].trail.source).save(
                saved[label]
            )
    return strict(
        _result(replays, held) | {"run": str(folder), "saved": {k: str(path) for k, path in saved.items()}}
    )


def _source_of(end: Run, kafka: Mapping[str, str]) -> Source:
    if not end.trail.repeatable:
        raise InputError(
            "This run read standard input or a pipe, which cannot be read again. Learn from a file or a topic to compare."
        )
    return end.open(
        kafka, partitions=list(end.trail.position) if end.trail.grouped else None, allow_gaps=True
    )


def _replays(
    ends: Sequence[Run], sources: Sequence[Source], options: CompareOptions
) -> list[tuple[Replay, Source]]:
    """A replay of each partition that has rows enough, with its share of the window."""
    played, total = [], sum(end.trail.records for end in ends)
    log.info(f"Replaying {ends[0].trail.source}.")
    for end, source in zip(ends, sources, strict=True):
        window = window_of(end, options.window * end.trail.records // total, source.locate("earliest"))
        try:
            played.append((replay(window, source, options.holdout), source))
        except TooFewRows:
            if end is ends[-1] and not played:
                raise
    return played


def _result(replays: Sequence[Replay], held: Contest) -> dict[str, Any]:
    engine, frozen = replays[0].engine, [Run(it.frozen, it.opening.trail, {}) for it in replays]
    positive = positive_of(held.classes, values.level(engine.schema.options.positive))
    online = engine.model.labels
    order = [
        *online,
        *(label + FROZEN for label in online),
        *held.fitted,
        *engine.board.series[len(online) :],
    ]
    board = Scoreboard(order, engine.classify, engine.recipe.threshold)
    rows = np.zeros(len(held.y), ROW)
    rows["y"], rows["given"], rows["classes"] = held.y, 1.0, len(held.classes)
    board.add(rows, np.array([held.predictions[label] for label in order]), positive)

    measure = verdict.measure_for(held.y, len(held.classes))
    losses = {
        label: verdict.row_losses(measure, held.y, held.predictions[label], positive, engine.recipe.threshold)
        for label in order
    }
    judged = verdict.judge(measure, losses, online, list(held.fitted))
    summaries = {label: fitted.summary() for label, fitted in held.fitted.items()}
    weights = summarise(frozen)["weights"] | {
        "ols": {
            key: summaries["ols"][key]
            for key in ("intercept", "coefficients", "per_class")
            if key in summaries["ols"]
        }
    }
    head_start = (
        sum(it.opening.engine.encoder.rows for it in replays)
        - (len(replays) - 1) * replays[0].opening.trail.head_start
    )
    return {
        "task": engine.schema.task,
        "target": engine.schema.target,
        "source": replays[0].window.end.trail.source,
        "train_rows": sum(len(it.train.y) for it in replays),
        "test_rows": len(held.y),
        "head_start": head_start,
        "replay_exact": all(it.exact for it in replays),
        "verdict": judged,
        "notes": list(_notes(replays, head_start)),
        "scores": board.scores(positive),
        "weights": weights,
        "batch": summaries,
        "costs": held.costs,
        "figures": figures.of(replays, held, board, judged, positive),
    }


def _notes(replays: Sequence[Replay], head_start: int) -> Iterator[str]:
    if head_start:
        yield f"The online learners have a head start: they had learnt {head_start:,} rows that the batch jobs did not see."
    if any(it.window.shortened for it in replays):
        yield "Kafka's retention has removed part of the log, so the comparison uses what is left."
    if not all(it.window.complete for it in replays):
        yield "No kept snapshot falls within what is left, so the online learners were started again there."
    elif not all(it.exact for it in replays):
        yield (
            "The replay did not reach the snapshot's digest. A live run takes partitions in another order "
            "when some are idle, compaction removes rows, and another kind of processor may round differently."
        )
    if len(replays) > 1:
        yield "Each partition's rows are predicted by its own learner. The frozen models and weights are the partitions' mean; the curves are the largest partition's."
