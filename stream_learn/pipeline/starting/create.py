"""A new run: cold, from a source's first records, or warm, from another run's state."""

import logging
from pathlib import Path

from msgspec import structs

from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.data.durations import rows_or_seconds
from stream_learn.data.expression import parse_many
from stream_learn.data.schema import names
from stream_learn.engine.engine import Counts, Engine
from stream_learn.engine.recipe import Inputs, Recipe
from stream_learn.engine.waiting.options import LabelOptions
from stream_learn.learners import registry
from stream_learn.learners.parts.learner import Learner
from stream_learn.pipeline.inputs import settle
from stream_learn.pipeline.settings import GROUPS, Options
from stream_learn.pipeline.starting import agreement
from stream_learn.pipeline.starting.task import has_classifier
from stream_learn.runs.format import Snapshot
from stream_learn.runs.run import Cursor, Run

log = logging.getLogger(__name__)

_SPELLING = ("id", "missing", "weight", "variance")  # the column flags that may differ on another source


def cold(head: Batch, options: Options, cursor: Cursor, *, classes: bool = False) -> Run:
    """With `classes`, labels that are not in the head are known to be classes."""
    asked = options.models
    learners = registry.build(asked.model, asked.raw)
    inputs = settle(head, options, classifier=classes or has_classifier(options))
    recipe = Recipe(
        inputs=_delayed(inputs, options.late),
        late=options.late,
        max_features=asked.max_features,
        threshold=asked.threshold,
    )
    defaults = [name for name in registry.DEFAULTS[inputs.schema.task] if not (asked.raw and name == "trees")]
    learners = learners or registry.build(defaults, asked.raw)
    return Run(_engine(recipe, learners), cursor, agreement.lasting(options))


def warm(path: Path, snapshot: Snapshot, options: Options, cursor: Cursor, *, same_source: bool) -> Run:
    """The columns and features stay the parent's. The models, the source and how labels come may change."""
    parent = Run.restore(path, snapshot, allow_pickle=options.run.allow_pickle)
    spelling = (*_SPELLING, *(() if parent.engine.features.lags else ("target",)))
    renewed = [*_keys("start"), *_keys("late"), *(() if same_source else _keys("files"))]
    found = agreement.differences(snapshot.manifest, options, [*renewed, *spelling, "model", "threshold"])
    found += agreement.changed_models(
        snapshot.manifest["models"], agreement.described(options, parent.options)
    )
    if found:
        raise InputError(
            f"--from cannot change what {path} was learnt with: {'; '.join(found)}. "
            "Leave these flags out; a model with other options needs a name= of its own."
        )
    recipe = _inherited(parent.engine.recipe, options, spelling, same_source)
    learners = (
        registry.build(options.models.model, parent.options.get("raw", False)) or parent.engine.learners
    )
    goes_on_waiting = same_source and recipe.late == parent.engine.recipe.late and not cursor.grouped
    if not goes_on_waiting:
        parent.engine.flush()
    state, arrays = parent.engine.dump()
    if not goes_on_waiting:
        state.pop("late", None)
    engine, rows = _engine(recipe, learners), parent.engine.rows
    engine.restore(
        {name: part for name, part in state.items() if name != "scores" or not cursor.grouped}, arrays
    )
    if cursor.grouped:  # every partition starts from here, and their figures are added up
        engine.counts = Counts(arrived=rows)
    cursor.parent, cursor.head_start = str(path.resolve()), rows
    cursor.rejected_before = engine.counts.rejected
    log.info(f"Starting from {path}, after {rows:,} rows. {engine.schema.describe()}")
    inherited = {key: value for key, value in parent.options.items() if key not in renewed}
    return Run(engine, cursor, inherited | agreement.lasting(options))


def _engine(recipe: Recipe, learners: dict[str, Learner]) -> Engine:
    engine = Engine(recipe, learners)
    for lag in engine.features.lags.too_short if engine.features.lags else ():
        log.warning(f"{lag} is shorter than --delay, so it is missing while that label is held back.")
    return engine


def _inherited(parent: Recipe, options: Options, spelling: tuple[str, ...], same_source: bool) -> Recipe:
    given, inputs = options.given, parent.inputs
    late = parent.late if same_source else LabelOptions(delay=parent.late.delay)
    late = options.late if given.keys() & _keys("late") else late
    columns = structs.replace(inputs.schema.options, **{key: given[key] for key in spelling if key in given})
    inputs = structs.replace(
        inputs,
        schema=structs.replace(inputs.schema, options=columns),
        files=inputs.files if same_source else options.files,
        identified=inputs.identified or bool(columns.id),
    )
    threshold = given.get("threshold", parent.threshold)
    return structs.replace(parent, inputs=_delayed(inputs, late), late=late, threshold=threshold)


def _delayed(inputs: Inputs, late: LabelOptions) -> Inputs:
    delay = rows_or_seconds(late.delay or "0")
    if isinstance(delay, float) and inputs.schema.options.time is None:
        raise InputError(f"--delay {late.delay} needs each row's time. Name its column with --time.")
    if (
        late.label_time
        and inputs.schema.columns
        and not (
            (inputs.schema.label_time and names.find(late.label_time, inputs.schema.label_time[:1]))
            or late.label_time.isdigit()
        )
    ):
        raise InputError(
            "--from cannot add --label-time, which sets a column apart. Start a run with it instead."
        )
    lags = [lag for text in inputs.expressions for found in parse_many(text) for lag in found.lags]
    if (late.label_time or late.labels) and (own := [it for it in lags if it.column == inputs.schema.target]):
        fault = (
            "would always be missing with --labels"
            if late.labels
            else "could show a label before its --label-time"
        )
        raise InputError(f"{own[0]} {fault}. Leave it out, or use --delay.")
    return structs.replace(inputs, delay=delay)


def _keys(group: str) -> tuple[str, ...]:
    return GROUPS[group].__struct_fields__
