"""The comparison, from a run's folder to its result as data."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from stream_learn.alarms.watch import ranked
from stream_learn.base.errors import InputError
from stream_learn.base.spec import Spec
from stream_learn.commands.compare import figures, holdout, incumbent, notes, verdict, weights
from stream_learn.commands.compare.holdout import FROZEN, Holdout
from stream_learn.commands.compare.replay import Replay, replay
from stream_learn.commands.compare.window import ComparedRows, TooFewRows, window_of
from stream_learn.commands.fit import BatchModel, begin_job
from stream_learn.encoding.encoded import ROW
from stream_learn.engine.engine import Engine
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.lineup import INCUMBENT
from stream_learn.engine.scoring.board import Scoreboard
from stream_learn.engine.scoring.verdicts import hopeless, order_gives_away
from stream_learn.learners.registry import name_taken
from stream_learn.offline.registry import JOBS
from stream_learn.pipeline.reading import reopen
from stream_learn.pipeline.settings import CompareOptions
from stream_learn.pipeline.summary import strict
from stream_learn.runs import find
from stream_learn.runs.places import Place
from stream_learn.runs.run import Run
from stream_learn.runs.store import Store
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)

ALWAYS = ("ols", "gmdh")


def batch_specs(options: CompareOptions) -> dict[str, Spec]:
    """The batch jobs by name, checked as far as they can be without a run."""
    asked = [Spec.parse(text) for text in options.model]
    for spec in asked:
        spec.build(JOBS)
        if sum(other.name == spec.name for other in asked) > 1:
            raise InputError(f"Two models have the label {spec.name!r}. Give one a name= option.")
    if (options.formula or options.start) and not any(spec.kind == "curve" for spec in asked):
        raise InputError("--formula and --start belong to --model curve. Add that, or leave them out.")
    return {spec.name: spec for spec in (*map(Spec.parse, ALWAYS), *asked)}


def compare(folder: Place, options: CompareOptions, kafka: Mapping[str, str]) -> dict[str, Any]:
    """The result, with what the report draws under `figures`. The batch models are saved in `RUN/batch`."""
    specs = batch_specs(options)
    if folder.is_file():
        raise InputError(f"{folder} is a file. Name the run's folder.")
    ends = [run for run in find.runs_at(folder, allow_pickle=options.allow_pickle) if run.cursor.records]
    if not ends:
        raise TooFewRows(f"{folder} has not learnt any rows of its own yet.")
    inputs = ends[0].engine.recipe.inputs
    if inputs.horizon:
        from stream_learn.commands.compare import forecasts

        with ExitStack() as stack:
            windows = _windows(ends, [stack.enter_context(_source_of(end, kafka)) for end in ends], options)
            return strict(forecasts.compared(list(windows), options) | {"run": str(folder)})
    if not ends[0].engine.task.has_labels:
        raise InputError(
            "compare needs labels, and a run with --task anomaly has none. inspect lists its alerts."
        )
    if taken := [name for name in specs if name.removesuffix(FROZEN) in ends[0].engine.board.series]:
        raise name_taken(taken[0])
    curve = options.formula, options.start
    jobs = {
        name: begin_job(spec, inputs, *(curve if spec.kind == "curve" else (None, None)))
        for name, spec in specs.items()
    }
    with ExitStack() as stack:
        played = _replays(ends, [stack.enter_context(_source_of(end, kafka)) for end in ends], options)
        replays = [it for it, _ in played]
        held = holdout.predict(replays, [source for _, source in played], jobs)
    saved = _save(held, replays[0], Store(folder))
    return strict(_result(replays, held) | {"run": str(folder), "saved": saved})


def _save(held: Holdout, replay: Replay, store: Store) -> dict[str, str]:
    """The window has been read again by now, so the features' lags stand at its end."""
    end, intake, saved = replay.window.end, replay.opening.engine.intake, {}
    threshold = end.engine.threshold(end.engine.names[-1])
    for name, fitted in held.fitted.items():
        if fitted.storable:
            path = store.batch_model(name)
            BatchModel(fitted, intake, end.cursor.source, threshold).save(path)
            saved[name] = str(path)
    return saved


def _source_of(end: Run, kafka: Mapping[str, str]) -> Source:
    if not end.cursor.repeatable:
        raise InputError(
            "This run read standard input or a pipe, which cannot be read again. "
            "Learn from a file or a topic to compare."
        )
    return reopen(
        end, kafka, partitions=list(end.cursor.position) if end.cursor.grouped else None, allow_gaps=True
    )


def _windows(
    ends: Sequence[Run], sources: Sequence[Source], options: CompareOptions
) -> Iterator[tuple[ComparedRows, Source]]:
    """Each partition's share of the window."""
    total = sum(end.cursor.records for end in ends)
    log.info(f"Replaying {ends[0].cursor.source}.")
    for end, source in zip(ends, sources, strict=True):
        rows = max(options.window * end.cursor.records // total, 1)
        yield window_of(end, rows, source.locate("earliest")), source


def _replays(
    ends: Sequence[Run], sources: Sequence[Source], options: CompareOptions
) -> list[tuple[Replay, Source]]:
    """A replay of each partition that has rows enough."""
    played = []
    for window, source in _windows(ends, sources, options):
        try:
            played.append((replay(window, source, options.holdout), source))
        except TooFewRows:
            if window.end is ends[-1] and not played:
                raise
    return played


def _scored(held: Holdout, engine: Engine, positive: int, threshold: float) -> Scoreboard:
    """The online models, their frozen copies, the batch models, and last the baselines."""
    online, baselines = engine.names, engine.board.series[len(engine.names) :]
    order = [*online, *(name + FROZEN for name in online), *held.fitted, *baselines]
    board = Scoreboard(order, engine.task, threshold, engine.recipe.quantiles)
    rows = np.zeros(len(held.y), ROW)
    rows["y"], rows["given"], rows["classes"] = held.y, held.weight, len(held.classes)
    quantiles = np.stack([held.quantiles[name] for name in order], axis=1)
    board.add(rows, np.array([held.predictions[name] for name in order]), positive, quantiles)
    return board


def _result(replays: Sequence[Replay], held: Holdout) -> dict[str, Any]:
    engine, frozen = replays[0].engine, [it.frozen for it in replays]
    positive = engine.schema.positive_of(held.classes)
    online, threshold = engine.names, frozen[0].threshold(engine.names[-1])
    board = _scored(held, engine, positive, threshold)
    losses = {
        name: verdict.row_losses(board.measure, held, name, positive, threshold) for name in board.series
    }
    if engine.beside and not incumbent.is_comparable(board):
        del losses[INCUMBENT]
    train_rows = sum(len(it.train.y) for it in replays)
    short = verdict.shortage(held.y, held.classes, train_rows + len(held.y))
    beaten = [name for name in list(losses)[:-2] if hopeless(board, name)]
    unaided = online[:-1] if engine.beside else online  # like the batch jobs, they never see an incumbent
    judged = verdict.judge(board.measure, losses, unaided, list(held.fitted), short, beaten)
    judged["last_label_leads"] = not short and board.standings().last_label_leads()
    if ordered := order_gives_away(board) or all(order_gives_away(it.board) for it in replays):
        judged["text"] += " Any lead comes from the rows' order: the last label alone does about as well."
    summaries = {name: fitted.summary() for name, fitted in held.fitted.items()}
    repeated = (len(replays) - 1) * replays[0].opening.cursor.common_rows
    head_start = sum(it.opening.engine.rows for it in replays) - repeated
    singled = Ensemble([it.engine for it in replays]).singles_out
    largest = max(frozen, key=lambda it: it.rows)
    result: dict[str, Any] = {
        "task": engine.schema.task,
        "target": engine.schema.target,
        "source": replays[0].window.end.cursor.source,
        "train_rows": train_rows,
        "test_rows": len(held.y),
        "head_start": head_start,
        "replay_exact": all(it.exact for it in replays),
        "verdict": judged,
        "notes": [
            *notes.on_replay(replays, head_start),
            *notes.on_inputs(replays[0], summaries["ols"]),
            *notes.on_scores(held, judged, unaided, ordered, engine.schema.target),
            *notes.on_baselines(judged, board),
            *notes.on_serving(judged, losses, online),
        ],
        "conditions": list(notes.conditions(engine, board.measure, held.classes, threshold)),
        "scores": board.scores(positive if singled else None),
        "shadows": engine.shadows,
        "quantiles": engine.recipe.quantiles,
        **weights.of(frozen, summaries["ols"], judged["losses"]),
        "importance": largest.insight.importance(),
        "shifts": ranked(shift for it in replays for shift in it.engine.with_effects(it.engine.watch.events)),
        "column_curves": largest.insight.curves(),
        "batch": summaries,
        "costs": {name: vars(cost) for name, cost in held.costs.items()},
        "figures": figures.of(replays, held, board, judged),
    }
    if engine.beside:
        result["incumbent"] = incumbent.judged(frozen[0], held, positive, singled=singled)
        judged["text"] = f"{result['incumbent']['text']} {judged['text']}"
    return result | ({"positive": held.classes[positive]} if singled and held.classes[1:] else {})
