"""The tables of weights, columns, shifts, alerts and mistakes, for a page or a terminal."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from stream_learn.alarms.watch import in_words, was_and_is
from stream_learn.base.grammar import natural
from stream_learn.display.wording import measure
from stream_learn.features.expression import MISSING

Weights: TypeAlias = Mapping[str, Mapping[str, Any]]  # by model, as in the JSON output

_MATRIX_CLASSES = 6  # more do not fit on a page
_MISTAKEN_FOR = 4


class TextTable(NamedTuple):
    """Each row begins with its name."""

    title: str
    header: list[str]
    rows: list[list[Any]]
    left_out: int = 0


def weights(
    by_model: Weights,
    facts: Mapping[str, Any],
    most: int,
    title: str,
) -> list[TextTable]:
    """The `most` strongest weights of the models side by side: one table, or one for each of many classes.

    A weight is as strong as the effect of one deviation of its feature, which is little for a rare level.
    Models differ in scale, so the first that has a weight ranks it. `facts` has the keys of the JSON output:
    `spreads` and `shares`, and in a comparison `references` and `batch`.

    >>> lms = {"intercept": 0, "coefficients": {"user=u1": 5, "a": 2}}
    >>> weights({"lms": lms}, {"spreads": {"a": 1}, "shares": {"user=u1": 0.01}}, 1, "Weights")[0].rows
    [['intercept', 0], ['a', 2]]
    """
    units: dict[str, dict[str, Any]] = {}
    for model, found in by_model.items():
        for name, unit in found.get("per_class", {None: found}).items():
            units.setdefault(title if name is None else f"{title}, for the class {name}", {})[model] = unit
    return [_side_by_side(it, units[it], facts, most) for it in sorted(units, key=natural)]


def compared_weights(result: Mapping[str, Any], most: int) -> list[TextTable]:
    """Those of a comparison. Under `--by`, the shared ones and then some keys'."""
    by = result.get("by", {"column": None, "shared": result["weights"], "weights": {}})
    each = {None: by["shared"]} | {key: by["weights"][key] for key in sorted(by["weights"], key=natural)}
    return [
        table
        for key, found in each.items()
        for table in weights(found, result, most, whose(by["column"], key))
    ]


def whose(by: str | None, key: str | None = None) -> str:
    if by is None:
        return "Weights"
    return f"Weights shared by every {by}, before each one's own" if key is None else f"Weights of {by}={key}"


def _side_by_side(title: str, units: Weights, facts: Mapping[str, Any], most: int) -> TextTable:
    spreads, references = facts["spreads"], facts.get("references", {})
    deviations = {name: abs(share * (1 - share)) ** 0.5 for name, share in facts["shares"].items()} | spreads
    left_out = {
        (model, name) for model, fit in facts.get("batch", {}).items() for name in fit.get("collinear", ())
    }
    known = {name: None for unit in units.values() for name in unit["coefficients"]}
    prefixes = sorted(references, key=len, reverse=True)
    columns = {name: next((it for it in prefixes if name.startswith(f"{it}=")), None) for name in known}
    levels = {name: column for name, column in columns.items() if column and name not in spreads}
    shifted = {model: _against(references, levels, unit) for model, unit in units.items()}
    fitted = [
        {name: "left out" if (model, name) in left_out else weight for name, weight in found.items()}
        for model, (_, found) in shifted.items()
    ]

    def rank(name: str) -> Any:
        for place, (model, (_, found)) in enumerate(shifted.items()):
            if name in found and (model, name) not in left_out:
                return place, -abs(found[name]) * deviations.get(name, 0.0), natural(name)
        return len(shifted), 0.0, natural(name)

    names = sorted({name for found in fitted for name in found}, key=rank)
    rows = [
        [
            f"{name} (against {references[levels[name]]})" if name in levels else name,
            *(found.get(name) for found in fitted),
        ]
        for name in names[:most]
    ]
    intercepts = ["intercept", *(intercept for intercept, _ in shifted.values())]
    return TextTable(title, ["weight", *units], [intercepts, *rows], len(names) - len(rows))


def _against(
    references: Mapping[str, str], levels: Mapping[str, str], unit: Mapping[str, Any]
) -> tuple[float, dict[str, float]]:
    """The same model, with each reference's weight moved from its category's levels into the intercept.

    >>> unit = {"intercept": 1, "coefficients": {"c=p": 2, "c=q": 5}}
    >>> _against({"c": "p"}, {"c=p": "c", "c=q": "c", "c=missing": "c"}, unit)
    (3, {'c=missing': -2, 'c=q': 3})
    """
    gaps = {name: 0 for name, column in levels.items() if name == f"{column}={MISSING}"}
    found = gaps | {name: weight or 0 for name, weight in unit["coefficients"].items()}
    moved = {column: found.pop(f"{column}={level}", 0) for column, level in references.items()}
    rest = {
        name: weight - moved[levels[name]] if name in levels else weight for name, weight in found.items()
    }
    return (unit["intercept"] or 0) + sum(moved.values()), rest


def importance(by_model: Mapping[str, Mapping[str, float]], most: int) -> TextTable:
    """The `most` important columns, with their share of each model's effects.

    >>> importance({"trees": {"a": 0.75, "b": 0.25}}, 1)[1:]
    (['column', 'trees, %'], [['a', 75.0]], 1)
    """
    columns = list(dict.fromkeys(name for shares in by_model.values() for name in shares))
    rows = [[name, *(round(100 * it.get(name, 0.0), 1) for it in by_model.values())] for name in columns]
    rows = [row for row in rows if any(row[1:])][:most]
    header = ["column", *(f"{model}, %" for model in by_model)]
    return TextTable("Columns that matter", header, rows, len(columns) - len(rows))


def beside_incumbent(trial: Mapping[str, Any]) -> TextTable:
    """The scores on the rows that the incumbent has answered."""
    scores = trial["scores"]
    keys = list(dict.fromkeys(key for figures in scores.values() for key in figures))
    rows = [[name, *map(figures.get, keys)] for name, figures in scores.items()]
    return TextTable("Beside the incumbent", ["model", *map(measure, keys)], rows)


def shifts(events: Sequence[Mapping[str, Any]], most: int) -> TextTable:
    """Of some drift events, the first that are of inputs."""
    header = ["shifted input", "in its", "was", "is", "moves answers by", "at row"]
    rows = [
        [event["column"], in_words(event), *was_and_is(event), event["effect"], event["row"]]
        for event in events
        if "column" in event
    ]
    if all(effect is None for *_, effect, _ in rows):
        header.remove("moves answers by")
        rows = [[*first, row] for *first, _, row in rows]
    return TextTable("Shifted inputs", header, rows[:most], len(rows[most:]))


def alerts(found: Mapping[str, Any], most: int) -> list[TextTable]:
    """Of a summary's anomalies, the columns that were blamed most often, and the latest."""
    if not (latest := found.get("latest", [])[::-1]):
        return []
    blamed = [[name, count] for name, count in found["columns"].items()]
    keyed = any(alert["key"] is not None for alert in latest)
    header = ["latest alert on", *["of key"] * keyed, "score", "at row"]
    rows = [[it["column"], *[it["key"]] * keyed, it["score"], it["row"]] for it in latest[:most]]
    return [
        TextTable("Columns that were blamed", ["column", "alerts"], blamed[:most], len(blamed[most:])),
        TextTable("Latest alerts", header, rows, len(latest[most:])),
    ]


def mistakes(model: str, counts: Sequence[Sequence[int]], classes: Sequence[str]) -> TextTable:
    """Of `counts[actual, predicted]`: the matrix, or for many classes what each was taken for.

    >>> mistakes("mlp", [[5, 1], [0, 2]], ["b", "a"]).rows
    [['a', 2, 0], ['b', 1, 5]]
    """
    order = sorted(range(len(classes)), key=lambda k: natural(classes[k]))
    wrong = {i: {classes[k]: counts[i][k] for k in order if k != i and counts[i][k]} for i in order}
    total = {i: sum(wrong[i].values()) for i in order}
    title = f"{model}: {sum(total.values()):,} wrong of {sum(map(sum, counts)):,}"
    if len(classes) <= _MATRIX_CLASSES:
        rows = [[classes[i], *(counts[i][k] for k in order)] for i in order]
        return TextTable(title, ["actual \\ predicted", *(classes[k] for k in order)], rows)
    worst_first = sorted((i for i in order if any(counts[i])), key=lambda i: -total[i])
    rows = [[classes[i], sum(counts[i]), total[i], _taken_for(wrong[i])] for i in worst_first]
    return TextTable(title, ["actual", "rows", "wrong", "taken for"], rows)


def _taken_for(counts: Mapping[str, int]) -> str:
    """
    >>> _taken_for({"a": 1, "b": 7, "c": 2, "d": 2, "e": 1, "f": 1})
    'b (7), c (2), d (2), a (1), others (2)'
    """
    commonest = sorted(counts, key=lambda name: -counts[name])
    others = sum(counts[name] for name in commonest[_MISTAKEN_FOR:])
    named = [f"{name} ({counts[name]:,})" for name in commonest[:_MISTAKEN_FOR]]
    if others:
        named.append(f"others ({others:,})")
    return ", ".join(named)
