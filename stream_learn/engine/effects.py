"""How far a shift in an input moves the answers, on made-up rows like those that were learnt."""

from collections.abc import Callable, Mapping

import numpy as np

from stream_learn.alarms.watch import Shift
from stream_learn.base.arrays import Floats
from stream_learn.data.rows import Levels, Rows

_ROWS = 32


def made_up(
    spreads: Mapping[str, tuple[float, float] | None], levels: Mapping[str, Mapping[str, float]]
) -> Rows:
    """From each number's mean and deviation, and each level's share."""
    random, rows = np.random.default_rng(0), Rows(np.full(_ROWS, np.nan), np.zeros(_ROWS))
    for name, spread in sorted(spreads.items()):
        if spread:
            rows.numbers[name] = random.normal(*spread, _ROWS)
    for name, shares in sorted(levels.items()):
        names = [*shares, None]
        drawn = np.cumsum(list(shares.values())).searchsorted(random.random(_ROWS))
        rows.categories[name] = Levels.of([names[at] for at in drawn])
    return rows


def effect(shift: Shift, rows: Rows, answer: Callable[[Rows], Floats]) -> float | None:
    """The mean change of the prediction, or of the probability that changes most."""
    column, was, now = shift["column"], shift["was"], shift["is"]
    if column not in (*rows.numbers, *rows.categories):
        return None
    before, share = rows, abs(now - was)
    if shift["change"] == "missing":
        after = rows.without(column)
    elif shift["change"] == "mix":
        after = rows.without(column)
        after.categories[column] = Levels.of([shift["of"]] * _ROWS)
    elif column not in rows.numbers:
        return None
    else:
        before, after, share = rows.without(column), rows.without(column), 1.0
        centre, signs = rows.numbers[column].mean(), np.resize([-1.0, 1.0], _ROWS)
        for own, value in ((before, was), (after, now)):
            own.numbers[column] = (
                np.full(_ROWS, value) if shift["change"] == "level" else centre + value * signs
            )
    moved = share * float(np.abs(answer(after) - answer(before)).max(axis=1).mean())
    return moved if np.isfinite(moved) else None
