"""The live page's form: a field for each of a model's inputs, and its answer in words."""

from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from stream_learn.base.errors import InputError
from stream_learn.base.grammar import counted, natural
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.data.times import UNITS
from stream_learn.display import answers
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.past import Past
from stream_learn.pipeline.summary import levels_of
from stream_learn.schema.column import ColumnType
from stream_learn.web import outlooks
from stream_learn.web.pages import anchor, render, text

_OFFERED = 1000  # levels of one column
_LISTED = 8  # classes, and reasons


class Field(NamedTuple):
    name: str
    example: str
    hint: str
    levels: Sequence[str]

    @property
    def id(self) -> str:
        return f"field-{anchor(self.name)}"


def fields(predictor: StoredModel) -> list[Field]:
    schema = predictor.schema
    levels, examples = _learnt(predictor)
    if predictor.past.features.forecasts:  # a usual price need not be any one series' own
        examples = outlooks.example(predictor)
    named = {*schema.kinds(), *schema.keyed, *filter(None, (schema.options.by, schema.options.time))}
    named = {*named, *predictor.joins.keys} - predictor.joins.columns
    found = []
    for name in sorted(named, key=natural):
        known = levels.get(name, [])
        column = schema.columns.get(name, ColumnType("category"))
        hint = _hint(column, len(known), is_clock=name == schema.options.time)
        found.append(Field(name, examples.get(name, ""), hint, known[:_OFFERED]))
    return found + [Field(name, "", "If empty, from the latest rows", []) for name in predictor.lags]


def _learnt(predictor: StoredModel) -> tuple[Mapping[str, list[str]], dict[str, str]]:
    """Each category's levels, and each column's usual value."""
    if fitted := predictor.fitted:
        levels = {name: sorted(it, key=natural) for name, it in fitted.levels.items()}
        typical = fitted.typical
    else:
        engines = [run.engine for run in predictor.runs]
        levels = {name: list(met) for name, met in levels_of(engines).items()}
        typical = Ensemble(engines).typical()
        if by := predictor.schema.options.by:
            levels[by] = sorted({key for it in engines for key in it.features.keys.names}, key=natural)
    if not typical:
        return levels, {}
    numbers = {name: [it for it in values if it is not None] for name, values in typical.numbers.items()}
    usual = {name: Counter(values).most_common(1)[0][0] or "" for name, values in typical.levels.items()}
    return levels, usual | {
        name: _rounded(it, whole=name in typical.whole) for name, it in numbers.items() if it
    }


def _rounded(values: Sequence[float], *, whole: bool = False) -> str:
    """Their median, with as many digits as their spread makes worth typing.

    >>> _rounded([0.1234, 0.5]), _rounded([1_700_000_000.2, 1_700_000_900.1])
    ('0.312', '1700000450')
    """
    middle = median(values)
    spread = max(values) - min(values)
    places = 2 - int(f"{spread or middle:e}".partition("e")[2])
    return f"{round(middle, min(places, 0) if whole else places):z.15g}"


def _hint(column: ColumnType, levels: int, *, is_clock: bool) -> str:
    if column.kind == "time" and not column.counted:
        if not column.dated:
            return "A time like 18:30"
        day = {"dmy": "31/01/2024", "mdy": "01/31/2024", None: "2024-01-31"}[column.dates]
        return f"Like {day}" + " 18:30" * ("hour" in column.parts)
    if column.is_numeric:
        return f"A time, in {UNITS[column.unit]}" if is_clock else "A number"
    if column.kind == "text":
        return "Text"
    return f"One of {counted(levels, 'level')}" if levels > 1 else "A level"


def reply(predictor: StoredModel, x: Mapping[str, str], past: Past | None = None) -> dict[str, Any]:
    """The `answer`, and by field any `faults` that prevent one or `doubts` about it, all as HTML."""
    faults: dict[str, str] = {}
    while True:
        rest = {name: value for name, value in x.items() if name not in faults}
        try:
            batch = predictor.batch_of([rest])
            [answer] = predictor.answers(batch, strict=True, past=past)
            break
        except InputError as error:
            name = next((name for name in rest if repr(name) in str(error)), None)
            if name is None:
                return _worded({"refusal": str(error)}, faults, {})
            faults[name] = str(error).replace(", or null", ", or empty")
    if faults:
        return _worded({"refusal": f"Correct {counted(len(faults), 'field')} to get an answer."}, faults, {})

    doubts = {
        name: f"The model has never met “{level}”. Is it misspelt?"
        for name, level in answer.get("unknown_levels", {}).items()
    }
    for name, key in answer.get("missing_keys", {}).items():
        doubts[name] = f"The joined table has no “{key}”, so its columns are missing."
    shown: dict[str, Any] = {"predictor": predictor, "positive": _positive(predictor), "unexplained": None}
    shown["outlook"] = outlooks.of_row(predictor, x, past)
    shown["chances"] = answers.chances(answer.get("probabilities", {}), _LISTED)
    try:
        [answer] = predictor.answers(batch, strict=True, explain=True, past=past)
    except InputError as error:
        shown["unexplained"] = str(error)
    has_reasons = answer.get("base") is not None
    shown["reasons"] = has_reasons and answers.reasons(_subject(predictor, answer), answer, _LISTED)
    shown["features"] = answers.features(answer.get("features", {}))
    return _worded(shown | {"answer": answers.rounded(answer)}, {}, doubts)


def _positive(predictor: StoredModel) -> str | None:
    classes = predictor.classes
    return classes[min(predictor.schema.positive_of(classes), len(classes) - 1)] if classes else None


def _subject(predictor: StoredModel, answer: Mapping[str, Any]) -> str:
    """What the effects add up to."""
    classes = predictor.classes
    if not classes:
        return "the score" if "score" in answer else "the prediction"
    candidates = _positive(predictor), *classes
    name = next(it for it in candidates if answer["probabilities"][it] == answer["probability"])
    return f"the probability of {name}"


def _worded(shown: dict[str, Any], faults: Mapping[str, str], doubts: Mapping[str, str]) -> dict[str, Any]:
    return {
        "answer": render("answer.html", **{"refusal": None, "outlook": None} | shown),
        "faults": {name: str(text(words)) for name, words in faults.items()},
        "doubts": {name: str(text(words)) for name, words in doubts.items()},
    }
