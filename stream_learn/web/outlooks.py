"""The charts of a run with `--horizon`: a series' recent past with its forecast, and the errors by step."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from stream_learn.commands.forecast import Forecaster, NoSuchSeries, Timeplot
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.display.steps import by_step
from stream_learn.display.wording import measure
from stream_learn.engine.past import Past
from stream_learn.web.charts import COLOURS, GREY, INK, SMALL, WIDE, Chart, Legend, charted, pens

_SHOWN = 6  # series


class Outlooks(NamedTuple):
    charts: dict[str | None, Chart]  # by key
    series: int  # in all


def figures(model: StoredModel, result: Mapping[str, Any]) -> dict[str, Any]:
    """What `outlooks.html` shows, for a summary or a comparison."""
    steps = by_step(result)
    header = [" ".join([*whose, measure(score)]) for *whose, score in map(str.split, steps.header)]
    return {
        "outlooks": _outlooks(model),
        "errors": errors(result["by_step"]),
        "steps": steps._replace(header=header),
    }


def _outlooks(model: StoredModel) -> Outlooks:
    """Those of a few series, evenly chosen."""
    forecaster = Forecaster(model)
    series = forecaster.series()
    chosen = np.unique(np.linspace(0, len(series) - 1, min(len(series), _SHOWN)).astype(int))
    return Outlooks({series[at]: outlook(forecaster.timeplot(series[at])) for at in chosen}, len(series))


def example(model: StoredModel) -> dict[str, str]:
    """The key and time of a row that a run with a horizon can forecast."""
    forecaster, options = Forecaster(model), model.schema.options
    columns = next(forecaster.tables(forecaster.series()[:1]))
    return {
        name: str(it[0]) for name, it in columns.items() if len(it) and name in (options.by, options.time)
    }


def of_row(model: StoredModel, x: Mapping[str, str], past: Past | None) -> Chart | None:
    """That of a row's series, if it has one."""
    by = model.schema.options.by
    if not model.past.features.forecasts or (by and by not in x):
        return None
    forecaster = Forecaster(model, past)
    try:
        series = forecaster.series(x[by] if by else None)
    except NoSuchSeries:
        return None
    return outlook(forecaster.timeplot(series[0])) if series else None


@charted(SMALL)
def outlook(axes: Axes, series: Timeplot) -> Legend:
    """Lone values, such as those between two gaps, show by their dots."""
    past, ahead = series.times[: len(series.labels)], series.times[len(series.labels) :]
    dots: dict[str, Any] = {"marker": "o", "ms": 1.5 if len(series.times) > 60 else 3, "lw": 1.2}
    lines: Legend = {
        "actual": axes.plot(past, series.labels, color=INK, **dots)[0],
        "forecast": axes.plot(ahead, series.forecast, color=COLOURS[0], **dots)[0],
    }
    half = np.diff(series.times).min() / 2
    edges = np.append(ahead - half, ahead[-1] + half)
    lower, upper = (np.append(it, it[-1]) for it in (series.lower, series.upper))
    lines["90% interval"] = axes.fill_between(
        edges, lower, upper, step="post", color=COLOURS[0], alpha=0.25, lw=0
    )
    if series.times.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    else:
        axes.locator_params("x", nbins=5)
    return lines


@charted(SMALL, WIDE)
def errors(axes: Axes, steps: Sequence[Mapping[str, Any]]) -> Legend:
    """The last label's are left out, since they would flatten the rest."""
    *names, naive, _ = steps[0]["scores"]
    lines = Legend()
    for name, pen in (*zip(names, pens(), strict=False), (naive, {"color": GREY, "ls": ":"})):
        mase = np.array([step["scores"][name]["mase"] for step in steps], np.float64)
        [lines[name]] = axes.plot(
            np.arange(len(mase)) + 1, mase, marker="o" * (len(mase) < 15) or None, **pen
        )
    axes.set(xlabel="steps ahead", ylabel="MASE", ylim=(0, None))
    axes.locator_params("x", integer=True, nbins=6)
    return lines
