"""The verdict on the incumbent, from the held-out rows that it has answered."""

from typing import Any

import numpy as np

from stream_learn.commands.compare.holdout import FROZEN, Holdout
from stream_learn.encoding.encoded import ROW
from stream_learn.engine.engine import Engine
from stream_learn.engine.lineup import INCUMBENT
from stream_learn.engine.scoring.board import Scoreboard
from stream_learn.engine.trial import verdict


def judged(frozen: Engine, held: Holdout, positive: int, *, singled: bool) -> dict[str, Any]:
    """Under `--alert-rate` each model has its own threshold, since their probabilities need not agree."""
    ours = frozen.names[-2:]
    series = [*ours, *(name + FROZEN for name in ours), INCUMBENT]
    said = np.array([held.predictions[name] for name in series])
    shared = ~np.isnan(said[:, :, 0]).any(axis=0)
    rows = np.zeros(np.count_nonzero(shared), ROW)
    rows["y"], rows["given"], rows["classes"] = held.y[shared], held.weight[shared], len(held.classes)
    thresholds = np.outer([frozen.threshold(name) for name in (*ours, *ours, INCUMBENT)], np.ones(len(rows)))
    board = Scoreboard(series, frozen.task, frozen.recipe.threshold)
    board.add(rows, said[:, shared], positive, np.zeros((len(rows), 0, 0)), thresholds)
    found = verdict.judged(board, [board], positive if singled else None, "held-out row")
    return {"column": frozen.schema.incumbent} | found


def is_comparable(board: Scoreboard) -> bool:
    """Whether the incumbent can stand among all models: it has answered every row, and in the same way."""
    has_all_rows = board.scores(None)[INCUMBENT]["rows"] == board.learnt[0]
    return bool(has_all_rows) and board.has(INCUMBENT, board.measure.name)
