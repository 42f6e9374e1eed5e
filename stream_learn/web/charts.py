"""The charts of the report and the live page, as SVG. Names stay outside, where they have room to wrap."""

import colorsys
import io
import itertools
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import wraps
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeAlias

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.rcsetup import cycler
from matplotlib.ticker import EngFormatter

from stream_learn.base.arrays import Floats
from stream_learn.data.prediction import INTERVAL_COVERAGE

P = ParamSpec("P")
Points: TypeAlias = Sequence[Sequence[float]] | Floats
Legend: TypeAlias = dict[str, Any]  # what was drawn, by name

GREY, INK, _DRIFT = "#7a828c", "#1d232a", "#c0392b"
COLOURS = ["#1f6fb2", "#e08214", "#1b9e77", "#8456b0", "#d1477f", "#8c6d31", "#17a2b8", "#5c7a1e"]
_STYLE: Any = {
    "svg.fonttype": "none",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.formatter.useoffset": False,
    "lines.linewidth": 1.6,
}
_DASHES = {"-": "solid", "--": "dashed", ":": "dotted"}
SMALL, WIDE = (4.4, 3.3), (9.6, 3.4)  # inches. Text stays legible at a phone's width, and at a page's
_HEADROOM = 1.6  # the top of a chart of losses, in times the usual loss
_drawing = threading.Lock()  # matplotlib's style is global


class Chart(NamedTuple):
    pictures: list[Markup]  # the narrowest first
    legend: dict[str, Markup]  # each name's swatch


def charted(
    *sizes: tuple[float, float],
) -> Callable[[Callable[Concatenate[Axes, P], Legend]], Callable[P, Chart]]:
    """Give a function axes to draw on, and have it return the chart."""

    def decorate(draw: Callable[Concatenate[Axes, P], Legend]) -> Callable[P, Chart]:
        @wraps(draw)
        def chart(*arguments: P.args, **keywords: P.kwargs) -> Chart:
            with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
                figure = Figure(layout="constrained")
                legend = draw(figure.subplots(), *arguments, **keywords)
                return Chart(
                    [_svg(figure, it) for it in sizes], {name: _swatch(it) for name, it in legend.items()}
                )

        return chart

    return decorate


def _svg(figure: Figure, size: tuple[float, float]) -> Markup:
    figure.set_size_inches(size)
    file = io.StringIO()
    figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = file.getvalue()
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))  # every chart has the same ids


def _swatch(drawn: Any) -> Markup:
    if not isinstance(drawn, Line2D):
        colour = to_hex(tuple(np.ravel(drawn.get_facecolor())), keep_alpha=True)
        return Markup(f'<i style="border-top: .8em solid {colour}"></i>')
    colour = to_hex(drawn.get_color())
    dashes = _DASHES.get(str(drawn.get_linestyle()))
    if dashes:
        return Markup(f'<i style="border-top: {1.5 * drawn.get_linewidth():.1f}px {dashes} {colour}"></i>')
    return Markup(
        f'<i aria-hidden="true" style="color: {colour}">{"▼" if drawn.get_marker() == "v" else "●"}</i>'
    )


def pens() -> Iterator[dict[str, Any]]:
    """No two alike. Further colours lie a golden angle apart, and are dashed to stand out from these."""
    yield from ({"color": colour} for colour in COLOURS)
    for i in itertools.count():
        yield {"color": colorsys.hls_to_rgb(0.382 * i % 1, 0.3 + 0.1 * (i % 3), 0.8), "ls": "--"}


def _columns(points: Points) -> Any:
    return np.array(points, np.float64).reshape(-1, 2).T


def _count_rows(axes: Axes, label: str) -> None:
    axes.set_xlabel(label)
    axes.locator_params("x", integer=True, nbins=5)
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))


@charted(SMALL, WIDE)
def learning_curves(
    axes: Axes,
    curves: Mapping[str, Points],
    measure: str,
    drift: Sequence[float],
    levels: Mapping[str, float] | None = None,
    split: int = 0,
) -> Legend:
    lines = Legend()
    unused = pens()
    dashes = iter([":", "--"])
    for name, points in curves.items():
        if name.startswith("baseline_"):
            pen: dict[str, Any] = {"color": GREY, "ls": next(dashes), "lw": 1}
        else:  # the blend is thin, since it usually lies on the best learner's line
            pen = {"color": INK, "lw": 0.7} if name == "blend" else next(unused)
        [lines[name]] = axes.plot(*_columns(points), **pen)
    end = max((points[-1][0] for points in curves.values()), default=1)
    if levels:
        for name, level in levels.items():
            pen = next(unused)
            [lines[f"{name} (batch)"]] = axes.plot(
                [split, end], [level, level], lw=3, solid_capstyle="butt", **pen
            )
        lines["held out"] = axes.axvspan(split, end, color=GREY, alpha=0.15, lw=0)
    if drift:
        top = axes.get_xaxis_transform()
        [lines["drift"]] = axes.plot(drift, [0.98] * len(drift), "v", color=_DRIFT, transform=top, ms=5)
    usual = _usual_loss(curves, levels or {})
    axes.set(ylabel=measure, xlim=(0, end))
    axes.set_ylim(0, min(axes.get_ylim()[1], _HEADROOM * usual) if usual > 0 else None)
    _count_rows(axes, "rows learnt")
    lowest = {name: _columns(points)[1].min() for name, points in curves.items()}
    lowest |= {f"{name} (batch)": level for name, level in (levels or {}).items()}
    above = [name for name, loss in lowest.items() if loss > axes.get_ylim()[1]]
    return {name + " (above the chart)" * (name in above): line for name, line in lines.items()}


def _usual_loss(curves: Mapping[str, Points], levels: Mapping[str, float]) -> float:
    """The highest that matters. The first rows, the baselines and a hopeless model would flatten the rest."""
    settled = {name: np.nanquantile(_columns(it)[1][len(it) // 10 :], 0.95) for name, it in curves.items()}
    constant = next((loss for name, loss in settled.items() if name.startswith("baseline_")), 0) or np.inf
    models = [loss for name, loss in (settled | dict(levels)).items() if not name.startswith("baseline_")]
    hopeful = [loss for loss in models if loss <= constant]
    return float(max(hopeful, default=constant if models else 0))


@charted((3.4, 2))
def weight_path(axes: Axes, points: Points, closed_form: float | None) -> Legend:
    axes.plot(*_columns(points))
    if closed_form is not None:
        axes.axhline(closed_form, color=COLOURS[1], ls="--")
    _count_rows(axes, "")
    return {}


@charted((3.4, 2.4))
def column_curve(axes: Axes, curve: Mapping[str, Any]) -> Legend:
    """A number's is a line, and levels are dots. Long names are cut, and a dollar begins no formula."""
    at, of_levels = curve["at"], isinstance(curve["at"][0], str)
    axes.axhline(0, color=GREY, lw=0.7)
    if of_levels:
        every = 1 + len(at) // 17
        names = [level[:12] for level in at[::every]]
        axes.set_xticks(range(0, len(at), every), names, rotation=90, parse_math=False)
        at = range(len(at))
    lines = Legend()
    for (name, effects), pen in zip(
        curve.get("per_class", {"": curve.get("effects")}).items(), pens(), strict=False
    ):
        dots: dict[str, Any] = {"ls": "none", "marker": "o", "ms": 4} if of_levels else {}
        [lines[name]] = axes.plot(at, effects, **(pen | dots))
    return lines if "per_class" in curve else {}


@charted(SMALL)
def predicted_against_actual(axes: Axes, points: Points) -> Legend:
    actual, predicted = _columns(points)
    axes.locator_params("x", nbins=5)
    axes.set(xlabel="actual", ylabel="predicted")
    if not len(actual):
        return {}
    ends, span = [actual.min(), actual.max()], np.ptp(actual) or np.inf
    drawn = predicted.clip(ends[0] - span, ends[1] + span)  # one wild prediction would flatten the rest
    wild = drawn != predicted
    axes.plot(actual[~wild], predicted[~wild], "o", ms=3, alpha=0.45, mew=0)
    axes.plot(ends, ends, color=GREY, lw=1)
    return (
        {"beyond the chart": axes.plot(actual[wild], drawn[wild], "v", color=_DRIFT)[0]} if wild.any() else {}
    )


@charted(SMALL)
def band(axes: Axes, rows: Points) -> Legend:
    """A bar for each row, since the rows need be neither consecutive nor alike."""
    row, actual, predicted, lower, upper = np.array(rows, np.float64).T
    step = np.diff(row).min(initial=row[-1])
    missed = (actual < lower) | (actual > upper)
    _count_rows(axes, "held-out row")
    axes.use_sticky_edges = False
    return {
        "90% interval": axes.bar(row, upper - lower, 0.8 * step, lower, alpha=0.3, lw=0)[0],
        "predicted": axes.plot(row, predicted, "o", ms=2, color=COLOURS[0])[0],
        "actual": axes.plot(row[~missed], actual[~missed], "o", ms=2.5, color=INK)[0],
        "actual, outside": axes.plot(row[missed], actual[missed], "v", ms=4, color=_DRIFT)[0],
    }


@charted(SMALL)
def coverage(axes: Axes, points: Points) -> Legend:
    rows, shares = _columns(points)
    axes.set(ylabel="% within the interval", ylim=(min(70, 95 * shares.min()) - 1, 101))
    _count_rows(axes, "held-out row")
    return {
        "covered": axes.step([0, *rows], 100 * np.append(shares[0], shares))[0],
        "promised": axes.axhline(100 * INTERVAL_COVERAGE, color=GREY, ls="--", lw=1),
    }


@charted(SMALL)
def precision_recall(axes: Axes, curves: Mapping[str, Points]) -> Legend:
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    return {name: axes.plot(*_columns(points))[0] for name, points in curves.items()}


@charted(SMALL)
def calibration(axes: Axes, curves: Mapping[str, Points]) -> Legend:
    lines = {name: axes.plot(*_columns(points), "o-", ms=4)[0] for name, points in curves.items()}
    top = min(1.0, max(axes.get_xlim()[1], axes.get_ylim()[1]))
    axes.set(xlabel="predicted probability", ylabel="share that was positive")
    return lines | {"ideal": axes.plot([0, top], [0, top], color=GREY, lw=1)[0]}
