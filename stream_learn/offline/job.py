"""What every batch method shares: one pass over the rows, then a fit."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Meta, Struct, structs

from stream_learn.base.errors import InputError
from stream_learn.data.rows import Levels, Rows
from stream_learn.encoding.typical import Typical
from stream_learn.offline.equation import Equation
from stream_learn.offline.fitted import Fitted
from stream_learn.offline.inputs import Columns, column_of, has_gaps
from stream_learn.offline.models import Function, Interval, WeightedSum, parsed
from stream_learn.offline.probabilities import calibrate
from stream_learn.offline.sample import Sample
from stream_learn.offline.table import TrainingTable, targets
from stream_learn.offline.threads import one_thread
from stream_learn.schema.options import TaskName

MAX_CLASSES = 256
CALIBRATION_ROWS = 20_000

Count: TypeAlias = Annotated[int, Meta(ge=1, le=10**9)]
Progress: TypeAlias = Callable[[str], None]


@dataclass(frozen=True)
class Request:
    """What the user asked for beside the method's own options."""

    kind: str
    name: str
    task: TaskName
    formula: str | None
    start: dict[str, float]  # the formula's parameters and their first values
    progress: Progress  # is given a line now and then during a long search
    positive: Callable[[Sequence[str]], int]  # of two classes, the one that the summary describes
    derived: frozenset[str]  # columns that are named by an expression, which formulas spell out
    by: str | None = None  # the category that holds the `--by` key


@dataclass(frozen=True)
class Fit:
    """A method's result: the model, what to say about it, and its coefficients if people can read them."""

    model: Function
    facts: dict[str, Any] = field(default_factory=dict)
    equation: Equation | None = None
    calibrated: bool = False  # whether its scores for classes are probabilities already


class Method(Struct, frozen=True, kw_only=True):
    """A batch method. Its fields are the options of its spec."""

    sample: Count = 20_000  # the most rows kept
    seed: Annotated[int, Meta(ge=0)] = 0

    def begin(self, request: Request) -> "Job":
        return Job(self, request)

    def fit(self, table: TrainingTable, request: Request) -> Fit:
        raise NotImplementedError


class Job:
    """A fit in progress, in bounded memory. How the rows are cut into batches changes nothing."""

    takes_formula = False

    def __init__(self, method: Method, request: Request) -> None:
        if (request.formula or request.start) and not self.takes_formula:
            raise InputError(f"{request.kind} takes no --formula or --start. They belong to --model curve.")
        self.method = method
        self.request = request
        self._columns = Columns()
        self.sample = Sample(method.sample, method.seed)
        self.classes: tuple[str, ...] | None = () if request.task == "classification" else None

    def add(self, rows: Rows) -> None:
        """Take in the labelled rows of a batch."""
        rows = rows.labelled()
        if not len(rows):
            return
        if isinstance(rows.y, Levels):
            self.classes = tuple(dict.fromkeys([*(self.classes or ()), *rows.y.text().unique().to_pylist()]))
            if len(self.classes) > MAX_CLASSES:
                raise InputError(f"The target has over {MAX_CLASSES} classes. Check --target and --task.")
        with one_thread():
            self._take(self._columns.admit(rows))

    def finish(self) -> Fitted:
        """Fit the rows that were added."""
        if not self.sample.seen:
            raise InputError("There are no labelled rows to fit. Check the source and --target.")
        with one_thread():
            return self._finish()

    def _finish(self) -> Fitted:
        began = time.perf_counter()
        fit = self._fit()
        report = {"model": self.request.name, "task": self.request.task, "rows": self.sample.seen}
        rows = self.sample.rows()
        model = fit.model
        if isinstance(model, WeightedSum):
            used = set().union(*(parsed(term).columns for term in model.terms))
            gappy = {name for name in used if has_gaps(rows, name, used)}
            means = {
                name: float(np.average(column_of(rows, name), weights=rows.weight))
                for name in sorted(used - gappy)
            }
            model = structs.replace(model, fills=means | model.fills, mixes=self._mixes(rows, used))
            if fit.equation:
                fills = {name: model.fills.get(name, 0.0) for name in sorted(used & rows.numbers.keys())}
                held = model.guard.ranges if model.guard else {}
                gaps = {name: fills[name] for name in gappy & fills.keys()}
                equation = replace(fit.equation, fills=gaps, ranges=held, limits=model.limits)
                report |= equation.describe(self.classes, self.request.positive, self.request.derived)
                report |= {"missing_as": fills, "gaps": sorted(equation.fills)}
            if model.limits:
                report["limits"] = model.limits
        report |= {"rows_sampled": len(rows), "seconds": time.perf_counter() - began, **fit.facts}
        typical = Typical.of(rows)
        rows = rows[:: -(-len(rows) // CALIBRATION_ROWS)]
        if self.classes is None:
            return Fitted(
                _with_interval(model, rows),
                report,
                levels=self._columns.levels,
                typical=typical,
                filled=self._columns.filled,
            )
        scores = Fitted(model, report).predict(rows).values
        sharpness = None if fit.calibrated else calibrate(scores, targets(rows, self.classes), rows.weight)
        report["classes"] = list(self.classes)
        return Fitted(
            model, report, self.classes, sharpness, self._columns.levels, typical, self._columns.filled
        )

    def _mixes(self, rows: Rows, used: Collection[str]) -> dict[str, dict[str, float]]:
        """A new level counts as the usual mix of levels, and a new `--by` key as the keys' mean."""
        mixes = {}
        for name, met in self._columns.levels.items():
            weights = {level: 0.0 for level in met if f"{name}={level}" in used}
            if not weights or name not in rows.categories:
                continue
            column = rows.categories[name]
            sums = np.bincount(column.codes + 1, rows.weight, len(column.names) + 1)[1:]
            weights |= zip(column.names.to_pylist(), sums.tolist(), strict=True)
            if name == self.request.by:
                weights = dict.fromkeys(weights, 1.0)
            total = sum(weights.values())
            mixes[name] = {level: weights[level] / total for level in sorted(weights)}
        return mixes

    def _take(self, rows: Rows) -> None:
        self.sample.add(rows)

    def _fit(self) -> Fit:
        table = TrainingTable.of(self.sample.rows(), self.classes, np.random.default_rng(self.method.seed))
        return self.method.fit(table, self.request)


def _with_interval(model: Function, rows: Rows) -> Function:
    """A method with no theory of its errors gets an interval from their sizes on these rows."""
    if not isinstance(model, WeightedSum) or model.interval:
        return model
    errors = Fitted(model, {}).predict(rows).values[:, 0] - targets(rows, None)[:, 0]
    return structs.replace(model, interval=Interval.of_errors(errors[~np.isnan(errors)], len(model.weights)))
