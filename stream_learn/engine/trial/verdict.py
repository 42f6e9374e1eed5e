"""Whether our models are better than the incumbent, on the rows that all have answered."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stream_learn.base.arrays import Floats
from stream_learn.base.grammar import counted
from stream_learn.engine.lineup import INCUMBENT
from stream_learn.engine.measure import ERROR_RATE, Measure
from stream_learn.engine.scoring.board import Scoreboard
from stream_learn.engine.scoring.gaps import FEWEST_RARE, FEWEST_ROWS, differs, standing, worth
from stream_learn.learners.registry import BLEND


def judged(
    board: Scoreboard, parts: Sequence[Scoreboard], positive: int | None, kind: str = "row"
) -> dict[str, Any]:
    """As JSON. The board is the sum of its `parts`, and its first series is ours without the incumbent.

    A `gap` is the share by which a loss exceeds the incumbent's. `kind` is what the text calls a row.
    """
    measure, scores = measure_of(board), board.scores(positive)
    losses = {name: it.overall for name, it in board.losses(measure.name).items()}
    rows, class_rows = int(scores[INCUMBENT]["rows"] or 0), board.tally.confusion[0].sum(axis=1)
    lacks_rare = bool(board.task.probabilities) and rows - class_rows.max() < FEWEST_RARE
    enough = rows >= FEWEST_ROWS and not lacks_rare
    stretches = dict(zip(board.series, _stretches(parts, measure), strict=True))
    gaps = {
        name: {
            "gap": loss / losses[INCUMBENT] - 1 if losses[INCUMBENT] else None,
            "beyond_noise": enough and differs(stretches[name] - stretches[INCUMBENT]),
        }
        for name, loss in losses.items()
        if name != INCUMBENT
    }

    def told(name: str) -> str:
        pair = losses[name], losses[INCUMBENT]
        return f"{standing(*pair)} ({worth(*pair, beyond_noise=bool(gaps[name]['beyond_noise']))})"

    shared = f"{counted(rows, kind)} that it has answered"
    if enough:
        text = (
            f"The incumbent has {measure.a_loss} of {losses[INCUMBENT]:.4g} on the {shared}. There {BLEND}, "
            f"which builds on it, {told(BLEND)}, and {board.series[0]}, which never sees it, "
            f"{told(board.series[0])}."
        )
    else:
        rare = f", {FEWEST_RARE} of them outside the commonest class" * bool(board.task.probabilities)
        text = f"Too little evidence on the incumbent: {shared}, and a verdict takes {FEWEST_ROWS}{rare}."
    figures = {"rows": rows, "losses": losses, "gaps": gaps, "enough": enough, "scores": scores}
    return measure.described() | figures | {"text": text}


def measure_of(board: Scoreboard) -> Measure:
    """The one that decides, unless that needs probabilities and the incumbent gives only classes."""
    measure = board.measure
    return measure if board.has(INCUMBENT, measure.name) else measure._replace(name=ERROR_RATE)


def _stretches(boards: Sequence[Scoreboard], measure: Measure) -> Floats:
    """`[series, stretch]`: the summed loss over each point of the boards' curves that has any rows."""
    curves = np.hstack([it.tally.curves[:, it.task.measures.index(measure.name)] for it in boards])
    return curves[:, curves[0, :, 0] > 0, 1]
