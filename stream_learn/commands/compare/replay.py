"""Runs the online learners over a window again, and notes what they said on its held-out end."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from stream_learn.base.arrays import Floats, Ints
from stream_learn.commands.compare.window import ComparedRows, TooFewRows
from stream_learn.data.rows import Rows
from stream_learn.engine.engine import Engine
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.scoring.board import Drift, Scoreboard
from stream_learn.engine.scoring.verdicts import UNSCORED
from stream_learn.engine.step import Predicted
from stream_learn.engine.tasks import Task
from stream_learn.pipeline.reading import cut, unread
from stream_learn.runs.run import Run
from stream_learn.streams.source import Source

_BATCH_ROWS = 8192
_WEIGHT_POINTS = 40
_LABEL = np.dtype([("y", "f8"), ("given", "f8")])


@dataclass
class Labelled:
    """Learnt rows in order of arrival. A class is its index."""

    seqs: Ints
    y: Floats
    weight: Floats
    predictions: Floats  # [series, row, class]; of no series, for rows that are not held out
    quantiles: Floats  # [row, model, quantile]; likewise

    @classmethod
    def of(cls, passes: list[Predicted]) -> "Labelled":
        rows = np.concatenate([part.rows for part in passes])
        seqs = np.concatenate([part.seqs for part in passes])
        width = passes[-1].predictions.shape[2]
        padded = [
            np.pad(part.predictions, ((0, 0), (0, 0), (0, width - part.predictions.shape[2])))
            for part in passes
        ]
        order = np.argsort(seqs, kind="stable")
        predictions = np.concatenate(padded, axis=1)[:, order]
        quantiles = np.concatenate([part.quantiles for part in passes])[order]
        return cls(seqs[order], rows["y"][order], rows["given"][order], predictions, quantiles)

    def among(self, rows: Rows, seqs: Ints, task: Task) -> Rows:
        """Those of these consecutive rows that are here, with their labels, however late those came."""
        if not len(seqs):
            return rows
        here = slice(*np.searchsorted(self.seqs, [seqs[0], seqs[-1] + 1]))
        rows = rows[self.seqs[here] - seqs[0]]
        y = task.column(self.y[here])
        return Rows(y, self.weight[here], rows.numbers, rows.categories, keys=rows.keys, bags=rows.bags)


@dataclass
class Replay:
    window: ComparedRows
    opening: Run  # the state as the window opens
    frozen: Engine  # and at the split
    engine: Engine  # and at its end
    exact: bool
    train: Labelled
    test: Labelled
    board: Scoreboard  # of the window alone
    drifts: list[Drift]  # likewise
    split: int  # the rows of the window that had been learnt by then
    slopes: dict[int, dict[str, dict[str, float]]]  # by rows learnt, on the way to the split
    costs: dict[str, tuple[float, int]]  # each model's seconds over the window, and its bytes

    def rows(self, source: Source) -> Iterator[tuple[bool, Rows]]:
        """The window's labelled rows again, with whether they are held out. All the others come first."""
        kinds = self.engine.schema.kinds()
        for batch in filter(len, unread(self.opening, source, self.window.end.cursor.position)):
            prepared = self.opening.engine.prepare(batch)
            for name in [it for it in prepared.rows.categories if kinds.get(it) == "number"]:
                del prepared.rows.categories[name]  # its words came before it turned to numbers
            for held_out, labelled in enumerate((self.train, self.test)):
                if len(rows := labelled.among(prepared.rows, prepared.seqs, self.engine.task)):
                    yield bool(held_out), rows


class Player:
    """Advances a run through a source, to one `progress` after another."""

    def __init__(self, run: Run, source: Source, end: Run) -> None:
        self._run, self._goal = run, 0
        self._batches = cut(unread(run, source, end.cursor.position), self._room)

    def _room(self) -> int:
        left = self._goal - self._run.engine.progress
        return min(left, _BATCH_ROWS) if left > 0 else 1

    def play(self, goal: int) -> Iterator[Predicted]:
        self._goal = goal
        while self._run.engine.progress < goal and (batch := next(self._batches, None)) is not None:
            if len(batch):
                yield self._run.engine.step(batch).taught
            self._run.cursor.advance(batch)


def replay(window: ComparedRows, source: Source, holdout: float) -> Replay:
    run, engine = window.start, window.start.engine
    engine.warm_up()
    last = window.end.engine.decided if window.complete else _last_of(window, source)
    first = window.first if window.complete else max(window.first, last - window.rows)
    split = last - round((last - first) * holdout)
    player = Player(run, source, window.end)
    for _ in player.play(first):
        pass
    opening, train, test, slopes = run.copy(), list[Predicted](), list[Predicted](), {}
    board = Scoreboard(engine.board.series, engine.task, engine.recipe.threshold, engine.recipe.quantiles)
    spent = engine.insight.costs()

    def note(taught: Predicted, kept: list[Predicted], since: Engine) -> None:
        board.add(taught.rows, taught.predictions, engine.positive, taught.quantiles, taught.thresholds)
        chosen = (taught.rows["given"] > 0) & (taught.seqs >= since.timeline.arrived)
        if engine.late:
            chosen &= taught.seqs < last
        series, labels = slice(None if kept is test else 0), taught.rows[["y", "given"]].astype(_LABEL)
        slim = Predicted(taught.seqs, labels, taught.predictions[series], taught.quantiles[:, series])
        kept.append(slim.only(chosen))

    for goal in np.unique(np.linspace(first, split, _WEIGHT_POINTS + 1).astype(int)).tolist():
        for taught in player.play(goal):
            note(taught, train, opening.engine)
        slopes[int(board.learnt[0])] = _slopes(engine)
    frozen, learnt = run.copy().engine, int(board.learnt[0])
    for taught in player.play(2**62):
        note(taught, test, frozen)
    exact = engine.digest() == window.end.engine.digest()
    if window.end.cursor.ended and (flushed := engine.flush()):
        note(flushed, test, frozen)
    if board.learnt[0] and engine.late and not board.losses():
        raise TooFewRows(UNSCORED)
    if not all(sum(len(part.seqs) for part in passes) for passes in (train, test)):
        if silence := engine.timeline.trouble():
            raise TooFewRows(f"No held-out row has a label. {silence}, or raise --holdout.")
        rows = "rows past their --label-wait" if last < engine.progress else "labelled rows"
        raise TooFewRows(
            f"There are too few {rows} to hold some out. Let the run learn more, or change --holdout."
        )
    before = opening.engine.rows
    drifts = [
        Drift(row=event["row"] - before, model=event["model"])
        for event in engine.board.events
        if event["row"] > before
    ]
    parts = Labelled.of(train), Labelled.of(test)
    costs = {
        name: (seconds - spent[name][0], size) for name, (seconds, size) in engine.insight.costs().items()
    }
    return Replay(window, opening, frozen, engine, exact, *parts, board, drifts, learnt, slopes, costs)


def _slopes(engine: Engine) -> dict[str, dict[str, float]]:
    """Each linear model's weights of numbers. A level's weight has no one value to converge on."""
    if len(engine.classes) > 2 or not (numbers := Ensemble([engine]).spreads()):
        return {}
    return {
        model: {name: weight for name, weight in found["coefficients"].items() if name in numbers}
        for model, found in engine.insight.weights().items()
    }


def _last_of(window: ComparedRows, source: Source) -> int:
    """How far a replay will get when part of the log is gone. Only a trial can tell."""
    trial = window.start.copy()
    for _ in Player(trial, source, window.end).play(2**62):
        pass
    return trial.engine.decided
