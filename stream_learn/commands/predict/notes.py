"""What an answer says beside its prediction. Each function adds to a list with an answer for each row."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from stream_learn.data.prediction import Prediction

Answer: TypeAlias = dict[str, Any]


def add_reasons(answers: list[Answer], prediction: Prediction) -> None:
    if prediction.base is not None:
        for row, answer in enumerate(answers):
            answer |= prediction.reasons(row)


def add_unknown_levels(answers: list[Answer], unknown: Iterable[tuple[int, str, str]]) -> None:
    for row, column, level in unknown:
        answers[row].setdefault("unknown_levels", {})[column] = level


def add_missing_fields(answers: list[Answer], missing: Iterable[tuple[int, str]]) -> None:
    for row, column in missing:
        answers[row].setdefault("missing_fields", []).append(column)


def add_missing_keys(answers: list[Answer], lacked: Mapping[str, pa.StringArray]) -> None:
    """For the column of each join, the keys that its table lacks."""
    for name, keys in lacked.items():
        for answer, key in zip(answers, keys.to_pylist(), strict=True):
            if key is not None:
                answer.setdefault("missing_keys", {})[name] = key


def add_doubts(answers: list[Answer], prediction: Prediction) -> None:
    """That a value was clipped, or why there is no prediction."""
    if prediction.clipped is not None:
        for row in np.flatnonzero(prediction.clipped).tolist():
            answers[row]["clipped"] = True
    if prediction.withheld:
        withheld, reason = prediction.withheld
        for row in np.flatnonzero(withheld).tolist():
            answers[row]["reason"] = f"This row has no prediction: {reason}."
