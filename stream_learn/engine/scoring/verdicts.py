"""What a table of scores would hide."""

from collections.abc import Iterator

from stream_learn.engine.scoring.board import Scoreboard
from stream_learn.engine.tasks import Task

ORDER = (
    "The last label alone does about as well as any model, so their lead comes from the rows' order, which "
    "gives the label away. If the rows are sorted by it, shuffle them. "
    "If labels come later than here, use --delay."
)
UNSCORED = (
    "There are no scores: every row that was learnt had arrived before any label, and so got no prediction. "
    "If rows were backfilled, send them and their labels with their own times, or use --label-time."
)

_FEW_ROWS, _LASTING_ROWS = 100, 2000
_HOPELESS = 1.1  # times the constant's loss


def on_scores(board: Scoreboard, late_rows: int) -> Iterator[str]:
    """`late_rows` are those that were learnt after a wait."""
    if late_rows and not board.losses():
        yield UNSCORED
    if order_gives_away(board):
        yield ORDER


def order_gives_away(board: Scoreboard) -> bool:
    """Whether the last label is far better than a constant, and about as good as every model."""
    losses = {name: loss.overall for name, loss in board.losses().items()}
    if board.learnt[0] < _FEW_ROWS or not losses.keys() >= set(board.series[-2:]):
        return False
    constant, last = (losses.pop(name) for name in board.series[-2:])
    return last < 0.7 * constant and last <= 1.25 * min(losses.values(), default=0.0)


def trails(board: Scoreboard, name: str) -> bool:
    """Whether a model has been hopeless for long, and still is."""
    return board.learnt[0] >= _LASTING_ROWS and all(hopeless(board, name, recent=it) for it in (False, True))


def hopeless(board: Scoreboard, name: str, *, recent: bool = False) -> bool:
    """Whether a model has a tenth more loss than the constant.

    For classes, also in log loss: a threshold that finds more of a class may make more mistakes.
    """
    constant = board.series[-2]
    for measure in {board.measure.name, board.task.measures[-1]}:
        losses = {it: loss.recent if recent else loss.overall for it, loss in board.losses(measure).items()}
        if not losses.keys() >= {name, constant} or losses[name] <= _HOPELESS * losses[constant]:
            return False
    return True


def worse_than_constant(name: str, task: Task) -> str:
    return (
        f"{name} has lastingly been worse than the {task.constant}, on rows that it had not learnt. "
        "Check its features and options before relying on it."
    )
