"""The charts of the report and the live page, as SVG in which text stays text."""

import io
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter

from stream_learn.data.prediction import INTERVAL_COVERAGE

P = ParamSpec("P")
Points = Sequence[Sequence[float]]

_GREY, _DRIFT = "#7a828c", "#c0392b"
_COLOURS = ["#1f6fb2", "#e08214", "#1b9e77", "#8456b0", "#d1477f", "#8c6d31", "#17a2b8", "#5c7a1e"]
_STYLE: Any = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.prop_cycle": cycler(color=_COLOURS),
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
}
_BLEND = {"color": "#1d232a", "lw": 0.7}  # thin, since it usually lies on the best learner's line
_MOST_CLASSES = 15
_LONGEST_NAME = 28
_drawing = threading.Lock()  # matplotlib's style is global


def _chart(
    width: float, height: float
) -> Callable[[Callable[Concatenate[Axes, P], None]], Callable[P, Markup]]:
    """Give a function axes to draw on, and have it return the picture."""

    def decorate(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, Markup]:
        @wraps(draw)
        def svg(*arguments: P.args, **keywords: P.kwargs) -> Markup:
            with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
                figure, text = Figure((width, height), layout="constrained"), io.StringIO()
                draw(figure.subplots(), *arguments, **keywords)
                figure.savefig(
                    text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
                )
            return Markup(text.getvalue()[text.getvalue().index("<svg") :])

        return svg

    return decorate


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _legend(axes: Axes, lines: Mapping[str, Any], **where: Any) -> None:
    where = where or {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    axes.legend(list(lines.values()), list(map(_short, lines)), **where)


def _columns(points: Points) -> Any:
    return np.array(points, np.float64).reshape(-1, 2).T


@_chart(9, 3.6)
def learning_curves(
    axes: Axes,
    curves: Mapping[str, Points],
    measure: str,
    drift: Sequence[Mapping[str, Any]],
    levels: Mapping[str, float] | None = None,
    split: int = 0,
) -> None:
    lines: dict[str, Any] = {}
    dashes = iter([(0, (1, 1.5)), (0, (4, 2))])
    for name, points in curves.items():
        style: Any = {"color": _GREY, "ls": next(dashes), "lw": 1} if name.startswith("baseline_") else {}
        [lines[name]] = axes.plot(*_columns(points), **_BLEND if name == "blend" else style)
    end = max((points[-1][0] for points in curves.values() if points), default=1)
    for name, level in (levels or {}).items():
        [lines[f"{name} (batch)"]] = axes.plot([split, end], [level, level], lw=3, solid_capstyle="butt")
    if levels:
        lines["held out"] = axes.axvspan(split, end, color=_GREY, alpha=0.12, lw=0)
    if rows := [event["row"] for event in drift]:
        top = axes.get_xaxis_transform()
        [lines["drift"]] = axes.plot(rows, [0.98] * len(rows), "v", color=_DRIFT, transform=top, ms=5)
    # The first rows, and a hopeless baseline, would flatten all that matters.
    settled = [
        _columns(points)[1][len(points) // 10 :]
        for name, points in curves.items()
        if points and name[:9] != "baseline_"
    ]
    usual = max([*(np.nanquantile(losses, 0.95) for losses in settled), *(levels or {}).values()], default=0)
    axes.set(xlabel="rows learnt", ylabel=measure, xlim=(0, end))
    axes.set_ylim(0, min(axes.get_ylim()[1], 1.6 * usual) if usual > 0 else None)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    above = [name for name, points in curves.items() if (_columns(points)[1] > axes.get_ylim()[1]).all()]
    _legend(axes, {name + " ↑" * (name in above): line for name, line in lines.items()})


@_chart(3, 2.1)
def weight_path(axes: Axes, name: str, points: Points, closed_form: float | None) -> None:
    axes.plot(*_columns(points[1:] or points))
    if closed_form is not None:
        axes.axhline(closed_form, color=_COLOURS[1], ls=(0, (4, 2)))
    axes.set_title(_short(name), fontsize=10)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


@_chart(4.4, 3.8)
def predicted_against_actual(axes: Axes, name: str, points: Points) -> None:
    actual, predicted = _columns(points)
    axes.plot(actual, predicted, "o", ms=3, alpha=0.45, mew=0)
    if len(actual):
        axes.plot(*[[actual.min(), actual.max()]] * 2, color=_GREY, lw=1)
    axes.set(xlabel="actual", ylabel="predicted", title=_short(name))


@_chart(4.4, 3.8)
def band(axes: Axes, rows: Points) -> None:
    row, actual, predicted, lower, upper = np.array(rows, np.float64).T
    lines = {
        "90% interval": axes.fill_between(row, lower, upper, step="mid", alpha=0.25, lw=0),
        "predicted": axes.step(row, predicted, where="mid", lw=1)[0],
        "actual": axes.plot(row, actual, "o", ms=2.5, color=_BLEND["color"])[0],
    }
    axes.set(xlabel="held-out row")
    _legend(axes, lines, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1)


@_chart(4.4, 3.8)
def coverage(axes: Axes, points: Points) -> None:
    rows, shares = _columns(points)
    axes.stairs(100 * shares, [0, *rows], baseline=None, lw=1.6)
    axes.axhline(100 * INTERVAL_COVERAGE, color=_GREY, ls=(0, (4, 2)), lw=1)
    axes.set(xlabel="held-out row", ylabel="% within the interval", ylim=(min(70, 95 * shares.min()), 101))


@_chart(4.4, 3.8)
def confusion(axes: Axes, name: str, counts: Sequence[Sequence[int]], classes: Sequence[str]) -> None:
    table = np.array(counts)[: len(classes), : len(classes)]
    shown = np.sort(np.argsort(-table.sum(axis=1), kind="stable")[:_MOST_CLASSES])
    shares = (table / np.maximum(table.sum(axis=1, keepdims=True), 1))[np.ix_(shown, shown)]
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.2)
    for (row, column), count in np.ndenumerate(table[np.ix_(shown, shown)]):
        ink = "white" if shares[row, column] > 0.65 else "black"
        axes.text(
            column + 0.5,
            row + 0.5,
            f"{count:,}" * bool(count),
            ha="center",
            va="center",
            color=ink,
            size=min(10, 90 / len(shown)),
        )
    ticks, names = np.arange(len(shown)) + 0.5, [_short(classes[k]) for k in shown]
    axes.set_xticks(ticks, names, rotation=90 * (len("".join(names)) > 30))
    axes.set_yticks(ticks, names)
    left_out = f" ({len(shown)} commonest classes)" * (len(shown) < len(classes))
    axes.set(xlabel="predicted", ylabel="actual", title=_short(name) + left_out, ylim=(len(shown), 0))


@_chart(4.4, 3.8)
def precision_recall(axes: Axes, curves: Mapping[str, Points]) -> None:
    _legend(axes, {name: axes.plot(*_columns(points))[0] for name, points in curves.items()}, loc="best")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02), title="Precision and recall")


@_chart(4.4, 3.8)
def calibration(axes: Axes, curves: Mapping[str, Points]) -> None:
    _legend(
        axes,
        {name: axes.plot(*_columns(points), "o-", ms=4)[0] for name, points in curves.items()},
        loc="best",
    )
    top = min(1.0, max(axes.get_xlim()[1], axes.get_ylim()[1]))
    axes.plot([0, top], [0, top], color=_GREY, lw=1)
    axes.set(xlabel="predicted probability", ylabel="share that was positive", title="Calibration")
