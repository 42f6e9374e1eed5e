"""The comparison of a run with `--horizon`: its last forecasts, beside the seasonal naive ones."""

from collections.abc import Mapping, Sequence
from typing import Any

from stream_learn.base.errors import InputError
from stream_learn.base.grammar import counted
from stream_learn.commands.compare.notes import INEXACT
from stream_learn.commands.compare.replay import Player
from stream_learn.commands.compare.window import ComparedRows, TooFewRows
from stream_learn.engine.forecasting.advice import NAIVE, on_scores
from stream_learn.engine.forecasting.engine import ForecastEngine
from stream_learn.engine.forecasting.scores import StepBoard
from stream_learn.pipeline.settings import CompareOptions
from stream_learn.streams.source import Source


def compared(windows: Sequence[tuple[ComparedRows, Source]], options: CompareOptions) -> dict[str, Any]:
    """There is a window for each partition of a group."""
    if options.model:
        raise InputError("--model names a batch job, and those do not forecast. Leave it out for --horizon.")
    boards = [_held_out(window, source, options.holdout) for window, source in windows]
    board, (first, _) = boards[0].blank(), windows[0]
    for own in boards:
        board.absorb(own, [], False)
    engine, scores = first.end.engine, board.scores(None)
    if not (scored := scores[NAIVE]["rows"]):
        raise TooFewRows("There are too few forecasts to judge. Let the run learn more, or change --holdout.")
    exact = all(window.start.engine.digest() == window.end.engine.digest() for window, _ in windows)
    notes = list(on_scores(board, engine.names))
    if not all(window.complete for window, _ in windows):
        notes.append(
            "The source no longer has all that the run read, so the replay began with less of a past."
        )
    elif not exact:
        notes.append(INEXACT)
    return {
        "task": engine.schema.task,
        "target": engine.schema.target,
        "source": first.end.cursor.source,
        "train_rows": max(sum(window.start.engine.rows for window, _ in windows) - scored, 0),
        "test_rows": scored,
        "replay_exact": exact,
        "verdict": _verdict(scores, engine.names[-1], board.horizon.steps),
        "notes": notes,
        "scores": scores,
        "batch": {},
        "figures": {},
        **board.details(),
    }


def _held_out(window: ComparedRows, source: Source, holdout: float) -> StepBoard:
    """The scores of the window's last rows. Its `start` is played on to the end."""
    engine, last = window.start.engine, window.end.engine.progress
    assert isinstance(engine, ForecastEngine)
    engine.warm_up()
    player = Player(window.start, source, window.end)
    left = sum(at for at, _ in window.end.cursor.position.values())
    left -= sum(at for at, _ in window.start.cursor.position.values())
    last = last if window.complete else engine.progress + left  # by offsets, since rows are gone
    for _ in player.play(last - round(min(last - window.first, window.rows) * holdout)):
        pass
    engine.board = engine.board.blank()
    for _ in player.play(2**62):
        pass
    return engine.board


def _verdict(scores: Mapping[str, Mapping[str, Any]], model: str, steps: int) -> dict[str, Any]:
    """By the MASE, in which large series do not swamp the small. Series that never change have none."""
    measure = "mase" if scores[NAIVE]["mase"] else "mae"
    own, naive = scores[model][measure], scores[NAIVE][measure]
    text = f"Up to {counted(steps, 'step')} ahead, {model} has a {measure.upper()} of {own:.3g}"
    if naive and abs(gap := own / naive - 1) >= 0.005:
        text += (
            f", which is {abs(gap):.0%} {'above' if gap > 0 else 'below'} that of repeating the last season."
        )
    else:
        text += f", and repeating the last season has {naive:.3g}."
    if (coverage := scores[model].get("coverage")) is not None:
        text += f" Its 90% interval held {coverage:.0%} of the labels."
    losses = {name: figures[measure] for name, figures in scores.items()}
    return {"text": text, "measure": measure, "losses": losses, "enough": False}
