"""What `learn` and `inspect` say of a run, as JSON. A group's partitions are summed up as one model."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stream_learn.alarms.watch import Shift, ranked
from stream_learn.base.errors import InputError
from stream_learn.base.grammar import natural
from stream_learn.data import values
from stream_learn.data.batch import LABEL_PARTITIONS
from stream_learn.engine.engine import Engine
from stream_learn.engine.measure import Measure
from stream_learn.engine.scoring.board import Scoreboard
from stream_learn.engine.thresholds import Alerts, pooled
from stream_learn.pipeline.weights import disagrees, mean_weights, strongest_words, weights_of
from stream_learn.runs.places import Place
from stream_learn.runs.run import Cursor, Run
from stream_learn.runs.store import Store


class _Part(NamedTuple):
    """What a summary needs of one run. It holds no model, so that hundreds of partitions fit in memory."""

    cursor: Cursor
    rows: int
    unlabelled: int
    rejected: int
    repeated: int
    clipped: int
    strays: Mapping[str, int]
    missing_keys: Mapping[str, int]
    waiting: Mapping[str, int]
    label_trouble: str | None
    digest: str
    board: Scoreboard
    beside: Scoreboard | None
    classes: tuple[str, ...]
    positive: int
    singles_out: bool
    weights: dict[str, Any]
    shifts: list[Shift]
    alerts: Alerts | None

    @classmethod
    def of(cls, run: Run) -> "_Part":
        engine = run.engine
        return cls(
            run.cursor,
            engine.rows,
            engine.unlabelled,
            engine.counts.rejected,
            engine.counts.repeated,
            engine.clipped,
            engine.counts.strays,
            engine.counts.missing_keys,
            engine.waiting,
            engine.timeline.trouble() or engine.timeline.overrun(),
            engine.digest(),
            engine.board,
            engine.beside,
            tuple(engine.classes),
            engine.positive,
            engine.singles_out,
            engine.insight.weights(None),
            engine.with_effects(engine.watch.events),
            engine.alerts(),
        )


def summarise(runs: Iterable[Run]) -> dict[str, Any]:
    """It goes through the runs once, and keeps only the first and the largest."""
    parts: list[_Part] = []
    for run in runs:
        if not parts:
            first = largest = first_taught = run.engine
        if run.engine.rows > largest.rows:
            largest = run.engine
        if run.engine.rows and not first_taught.rows:
            first_taught = run.engine
        parts.append(_Part.of(run))
    cursor = parts[0].cursor
    classes = tuple(dict.fromkeys(name for part in parts for name in part.classes))
    positive = first.schema.positive_of(classes)
    singled = len(classes) <= 2 or all(part.singles_out and part.classes[1:] for part in parts)
    digests = [part.digest for part in parts]
    digest = digests[0] if len(parts) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest()[:32]
    board = _board([part.board for part in parts], parts, classes, positive)
    scores = board.scores(positive if singled else None)
    taught = [part for part in parts if part.rows] or parts[:1]
    weights = mean_weights([(part, part.weights) for part in taught], classes, positive)
    losses = {name: it.overall for name, it in board.losses(board.measure.name).items()}
    best_first = sorted(weights, key=lambda name: losses.get(name, math.inf))
    drifts = sorted((event for it in parts for event in it.board.events), key=lambda event: event["row"])
    summary: dict[str, Any] = {
        "task": first.schema.task,
        "target": first.schema.target if first.task.has_labels else None,
        "source": cursor.source,
        "rows": sum(part.rows - cursor.common_rows for part in parts) + cursor.common_rows,
        "unlabelled": sum(part.unlabelled for part in parts),
        "rejected": sum(part.rejected for part in parts),
        "clipped": sum(part.clipped for part in parts),
        "strays": _added(part.strays for part in parts),
        "digest": digest,
        "scores": scores,
        "weights": {name: weights[name] for name in best_first},
        "importance": largest.insight.importance(),
        "leads": largest.insight.leads(),
        "drift": [*drifts, *ranked(shift for part in parts for shift in part.shifts)],
        "position": {
            str(number): {"offset": offset, "row": row}
            for part in parts
            for number, (offset, row) in sorted(part.cursor.position.items())
        },
    }
    if first.task.has_labels:
        summary |= board.measure.described()
    if first.task.probabilities:
        summary |= {"classes": classes} | ({"positive": classes[positive]} if singled and classes[1:] else {})
    if boards := [part.beside for part in parts if part.beside]:
        from stream_learn.engine.trial.verdict import judged

        trial = judged(_board(boards, parts, classes, positive), boards, positive if singled else None)
        summary["incumbent"] = {"column": first.schema.incumbent} | trial
    if challengers := _challengers(first, parts, board.measure):
        summary["challengers"] = challengers
    if words := strongest_words(first_taught, summary["weights"]):
        summary["words"] = words
    if alerts := [part.alerts for part in taught if part.alerts]:
        summary["alerts"] = pooled(alerts)
    return strict(summary | _on_records(first, parts) | board.details())


def _on_records(first: Engine, parts: Sequence[_Part]) -> dict[str, Any]:
    """What only some runs have to say of their records: repeats, late labels, gaps and partitions."""
    found: dict[str, Any] = {}
    if repeated := sum(part.repeated for part in parts):
        found["repeated"] = repeated
    if first.intake.joins:
        found["missing_keys"] = _added(part.missing_keys for part in parts)
    if first.late:
        found["labels"] = _added(part.waiting for part in parts)
    if trouble := next(filter(None, (part.label_trouble for part in parts)), None):
        found["label_trouble"] = f"{trouble}."
    if gaps := [gap for part in parts for gap in part.cursor.gaps]:
        found["lost"] = [dict(zip(("partition", "first", "last"), gap, strict=True)) for gap in gaps]
    if parts[0].cursor.grouped:
        found["partitions"] = {
            str(number): {"rows": part.rows, "digest": part.digest}
            for part in parts
            for number in part.cursor.position
            if number < LABEL_PARTITIONS
        }
    return found


def inspect(path: Place, runs: Sequence[Run], key: str | None) -> dict[str, Any]:
    """The summary, with the settings and the snapshots. With a `--by` key, the weights are that key's."""
    run = max(runs, key=lambda run: run.engine.rows)
    engine, keys = run.engine, {name for run in runs for name in run.engine.features.keys.names}
    if key is not None and (key := values.level(key)) not in keys:
        by = engine.schema.options.by
        raise InputError(
            f"The run has seen no {by} {key!r}." if by else "--key needs a run learnt with --by."
        )
    found = summarise(runs)
    if key is not None:
        found["weights"] |= weights_of([run.engine for run in runs], key)
    found |= {
        "settings": {
            "models": run.models(),
            "options": run.options,
            "columns": engine.schema.kinds(),
            "features": engine.features.names,
            "left_out": list(engine.schema.left_out),
        },
        "table": engine.insight.occupancy(),
        "snapshots": Store(path).listing(),
    }
    if engine.schema.options.by:
        found["keys"] = len(keys)
    if run.cursor.parent:
        found["from"] = {"snapshot": run.cursor.parent, "rows": run.cursor.head_start}
    return strict(found)


def levels_of(engines: Sequence[Engine]) -> dict[str, dict[str, float]]:
    """Each category's named levels in order, with their rows. Words and `--by` keys are no levels."""
    found = defaultdict[str, dict[str, float]](lambda: defaultdict(float))
    for engine in engines:
        for column, shares in engine.insight.levels(engine.features).items():
            for level, share in shares.items():
                found[column][level] += share * engine.rows
    return {name: {it: rows[it] for it in sorted(rows, key=natural)} for name, rows in sorted(found.items())}


def strict(value: Any) -> Any:
    """Plain JSON, with null for what is not finite.

    >>> strict({"a": (np.int64(1), math.inf)})
    {'a': [1, None]}
    """
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: strict(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _added(counts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    total = Counter[str]()
    for each in counts:
        total.update(each)
    return dict(total)


def _challengers(first: Engine, parts: Sequence[_Part], deciding: Measure) -> dict[str, Any]:
    """Each shadow, and each model that was added later, beside the one that answers, on the same rows."""
    found, champion = {}, first.names[-1]
    for name in first.learners:
        if name == champion or not (name in first.shadows or name in first.board.joined):
            continue
        totals = np.sum([part.board.beside(name, champion) for part in parts], axis=0)
        own: dict[str, Any] = {"rows": int(totals[0, first.task.measures.index(deciding.name), 0])}
        theirs: dict[str, Any] = {"champion": champion}
        for at, kind in enumerate(first.task.measures):
            measure, (_, weights, losses) = Measure(kind, deciding.weighted), totals[:, at].T
            means = (losses / np.where(weights, weights, np.nan)) ** measure.power
            own[measure.key], theirs[f"champion_{measure.key}"] = means
        found[name] = own | theirs
    return found


def _board(
    boards: Sequence[Scoreboard], parts: Sequence[_Part], classes: Sequence[str], positive: int
) -> Scoreboard:
    """The sum of a board of each part."""
    if len(boards) == 1:
        return boards[0]
    total = boards[0].blank()
    positive_class = classes[positive] if len(classes) == 2 else None
    for board, part in zip(boards, parts, strict=True):
        places = [classes.index(name) for name in part.classes]
        total.absorb(board, places, disagrees(part, positive_class))
    return total
