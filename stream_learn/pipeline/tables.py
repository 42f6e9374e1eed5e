"""Predictions as columns, and columns as CSV in which a user's text stays text."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from stream_learn.base.arrays import Floats, Ints
from stream_learn.data.prediction import Prediction

_FORMULA = r"^[=+\-@\t\r]"
_STRUCTURE = r'[",;\t\r\n]'  # some spreadsheets part cells at ; or tab
_NUMBER = r"^[+-]?[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?$"


def numbers(values: Floats) -> pa.Array:
    """With null for NaN."""
    return pa.array(np.ascontiguousarray(values), from_pandas=True)


def named(indices: Ints, classes: Sequence[str]) -> pa.Array:
    """The classes at these indices, with null for -1."""
    return pa.array(classes, pa.string()).take(pa.array(indices, mask=indices < 0))


def decisions(
    probabilities: Floats, two: Any, positive: int, threshold: float, singled: bool = False
) -> tuple[Ints, Ints]:
    """Each row's class, or -1, and the class whose probability is shown: the positive one, or its own."""
    known = np.nan_to_num(probabilities)
    others = np.where(np.arange(known.shape[1]) == positive, -1.0, known).argmax(axis=1)
    by_threshold = np.where(known[:, positive] >= threshold, positive, others)
    chosen = np.where(two | (threshold != 0.5), by_threshold, known.argmax(axis=1))
    shown = np.where(two | singled, positive, chosen)
    return np.where(np.isnan(probabilities[np.arange(len(shown)), shown]), -1, chosen), shown


def probability_of(probabilities: Floats, shown: Ints) -> pa.Array:
    """Each row's probability of one class."""
    return numbers(probabilities[np.arange(len(shown)), shown])


def of_quantiles(quantiles: Mapping[float, Floats], asked: Sequence[float]) -> dict[str, pa.Array]:
    """CSV's columns."""
    return {column_of(level): numbers(quantiles[level]) for level in asked}


def of_reasons(prediction: Prediction) -> dict[str, pa.Array]:
    """CSV's columns, if the prediction was explained."""
    effects = {f"effect_{name}": numbers(effect) for name, effect in prediction.effects.items()}
    return {} if prediction.base is None else {"base": numbers(prediction.base)} | effects


def column_of(quantile: float) -> str:
    return f"q{quantile}"


def nest_quantiles(answer: dict[str, Any], asked: Sequence[float]) -> dict[str, Any]:
    """From CSV's names to JSON's.

    >>> nest_quantiles({"prediction": 2, "q0.1": 1}, [0.1])
    {'prediction': 2, 'quantiles': {'0.1': 1}}
    """
    quantiles = {str(level): answer.pop(column_of(level)) for level in asked}
    return answer | {"quantiles": quantiles} if asked else answer


def native(label: str | None) -> Any:
    """A class as Python and JSON would write it.

    >>> native("-1"), native("true"), native("007")
    (-1, True, '007')
    """
    if label is not None and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label):
        return int(label)
    return {"true": True, "false": False}.get(label or "", label)


def to_csv(columns: dict[str, pa.Array], *, header: bool) -> bytes:
    """A text that a spreadsheet would take for a formula gets a leading apostrophe."""
    names = ",".join(_written(pa.array(list(columns))).to_pylist()) + "\n" if header else ""
    lines = pc.binary_join_element_wise(*map(_written, columns.values()), ",")
    if len(columns) == 1:  # readers pass over an empty line
        lines = pc.if_else(pc.equal(lines, ""), '""', lines)
    whole = pa.ListArray.from_arrays([0, len(lines) + 1], pa.concat_arrays([lines, pa.array([""])]))
    return names.encode() + pc.binary_join(whole, "\n")[0].as_buffer().to_pybytes()


def _written(cells: pa.Array) -> pa.Array:
    texts = cells.cast(pa.string()).fill_null("")
    if cells.type != pa.string():
        return texts
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    texts = pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(texts, _STRUCTURE), quoted, texts)
