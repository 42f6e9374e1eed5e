"""`stream-learn fit`."""

from collections.abc import Collection
from typing import Annotated, Any

import typer

from stream_learn.base.errors import InputError
from stream_learn.cli.flags import Json, SourceArgument, with_flags
from stream_learn.cli.terminal import say, say_json, table
from stream_learn.display.wording import figure, provisos
from stream_learn.pipeline.settings import FeatureOptions, KafkaOptions
from stream_learn.schema.options import ColumnOptions, FileOptions

_MODELS = "ols (the default), gmdh, curve, descent, rbf, additive, pursuit or cascade, as in ols:degree=2."
_SHOWN_BELOW = ("intercept", "formula", "short_formula")
_LONGEST_FORMULA = 2000


@with_flags(ColumnOptions, FeatureOptions, FileOptions, KafkaOptions)
def command(
    source: SourceArgument,
    model: Annotated[list[str] | None, typer.Option(metavar="SPEC", help=_MODELS)] = None,
    out: Annotated[str | None, typer.Option(metavar="FILE.npz", help="Save the model.")] = None,
    formula: Annotated[
        str | None, typer.Option(metavar="EXPRESSION", help="The formula of --model curve.")
    ] = None,
    start: Annotated[
        str | None, typer.Option(metavar="NAME=X,...", help="Its parameters' first values.")
    ] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Run one batch job on all the rows of a source."""
    from stream_learn.commands.fit import fit

    spec, *others = model or ["ols"]
    if others:
        raise InputError("fit takes one --model. Run it once for each, or let compare score several.")
    summary = fit(source, spec, out=out, formula=formula, start=start, **flags)
    if as_json:
        return say_json(summary)
    facts = (
        [name, _worded(fact)]
        for name, fact in summary.items()
        if name not in _SHOWN_BELOW and isinstance(fact, str | int | float)
    )
    say(table(["fit", ""], facts))
    for name, unit in summary.get("per_class", {"": summary}).items():
        if "coefficients" in unit:
            say("", _coefficients(name, unit, summary.get("collinear", ())))
        if len(text := unit.get("short_formula", unit.get("formula", ""))) in range(1, _LONGEST_FORMULA):
            say("", f"Formula: {text}", *filter(None, [provisos(summary)]))
    return None


def _worded(fact: str | float) -> str:
    if isinstance(fact, bool):
        return str(fact).lower()
    return fact if isinstance(fact, str) else figure(fact)


def _coefficients(name: str, unit: dict[str, Any], left_out: Collection[str]) -> str:
    weights = ({"intercept": unit["intercept"]} if "intercept" in unit else {}) | unit["coefficients"]
    columns = {"coefficient": weights | dict.fromkeys(weights.keys() & left_out)}
    if "standard_errors" in unit:
        columns["standard error"] = unit["standard_errors"]
    rows = (
        [term + " (left out)" * (term in left_out), *(column.get(term) for column in columns.values())]
        for term in weights
    )
    return table([f"class {name}" if name else "term", *columns], rows)
