"""`--incumbent`: whether a column can hold another model's predictions, by its first rows."""

import numpy as np

from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.data.rows import Levels, Rows
from stream_learn.schema.schema import Schema

_MOST_OUTSIDE = 0.05  # of the first probabilities. A few may be codes for a failure


def check(schema: Schema, head: Batch) -> None:
    if (name := schema.incumbent) is None:
        return
    _check_free(schema, name)
    if (column := schema.columns.get(name)) is None:
        return
    if schema.task == "regression" and column.kind != "number":
        raise InputError(
            f"{name!r} holds no numbers, which --incumbent needs for a regression. Check it, and --task."
        )
    if column.kind not in ("number", "category"):
        raise InputError(
            f"{name!r} holds neither probabilities nor classes, which --incumbent needs. "
            "If these are classes, pass it to --categorical too."
        )
    if schema.task == "classification" and column.kind == "number":
        _check_numbers(schema, name, schema.trial().read(head))


def _check_free(schema: Schema, name: str) -> None:
    roles = {
        role: getattr(schema.options, role) for role in ("target", "id", "weight", "variance", "time", "by")
    }
    roles["label-time"] = schema.label_time and schema.label_time[0]
    for role, column in roles.items():
        if column == name:
            raise InputError(f"--incumbent needs a column of its own, and {name!r} is the --{role}.")


def _check_numbers(schema: Schema, name: str, rows: Rows) -> None:
    """They must be probabilities, or else whole numbers that are classes."""
    assert isinstance(rows.y, Levels)
    classes = rows.y.text().drop_null().unique().to_pylist()
    numbers = rows.numbers.get(name, np.zeros(0))
    numbers = numbers[~np.isnan(numbers)]
    if not (numbers % 1).any():
        named = sum(f"{number:.0f}" in classes for number in numbers)
        if len(classes) != 2 or 2 * named >= len(numbers):
            return
    elif len(classes) > 2 and schema.positive is None:
        raise InputError(
            f"With more than two classes, --incumbent must hold the predicted class, and {name!r} holds "
            "fractions. If they are one class's probabilities, name it with --positive."
        )
    outside = numbers[(numbers < 0) | (numbers > 1)]
    if len(outside) > _MOST_OUTSIDE * len(numbers):
        raise InputError(
            f"--incumbent must hold a probability from 0 to 1, or a class, and {name!r} holds "
            f"{outside[0]:g}. Convert per cent or scores first. If it stands for no prediction, "
            "pass it to --missing."
        )
