"""`--from`: a new run with another's state."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from msgspec import structs

from stream_learn.base.errors import InputError
from stream_learn.base.grammar import counted
from stream_learn.data.batch import Batch
from stream_learn.engine.admission import Counts
from stream_learn.engine.engine import Engine
from stream_learn.engine.recipe import Inputs, Recipe
from stream_learn.features.joins.joins import Joins
from stream_learn.learners import registry
from stream_learn.pipeline import joining
from stream_learn.pipeline.inputs import settle
from stream_learn.pipeline.settings import GROUPS, Options, is_topic
from stream_learn.pipeline.starting import agreement, alarms, carry
from stream_learn.pipeline.starting.create import engine_for, with_timing
from stream_learn.pipeline.starting.horizon.flags import check_kept
from stream_learn.runs.format import Snapshot
from stream_learn.runs.places import Place
from stream_learn.runs.run import Cursor, Run
from stream_learn.schema import names
from stream_learn.schema.inference import KINDS
from stream_learn.schema.labels import has_changes
from stream_learn.timeline.options import LabelOptions

log = logging.getLogger(__name__)

_SPELLING = ("id", "missing", "weight", "variance")  # the column flags that may differ on another source
_ANSWERS = ("threshold", "alert_rate", "quantiles")
_FEATURES = (
    "join",
    "feature",
    "features_from",
    "columns",
    "ignore",
    "time",
    "label_time",
    "new_columns",
    "incumbent",
    *KINDS,
)


def warm(
    path: Place,
    snapshot: Snapshot,
    options: Options,
    cursor: Cursor,
    head: Callable[[], Batch],
    *,
    same_source: bool,
) -> Run:
    """All is kept but what the options change: models, features, columns, or how labels come."""
    parent = Run.restore(path, snapshot, allow_pickle=options.run.allow_pickle)
    alarms.check_flags(options, parent.engine.schema.task)
    spelling = (*_SPELLING, *(() if parent.engine.features.pasts else ("target",)))
    renewed = [*_keys("start"), *_keys("late"), *(() if same_source else _keys("files"))]
    found = agreement.differences(
        snapshot.manifest, options, [*renewed, *spelling, *_FEATURES, "model", *_ANSWERS]
    )
    found += agreement.changed_models(
        snapshot.manifest["models"], agreement.described(options, parent.options), ["shadow"]
    )
    if found:
        raise InputError(
            f"--from cannot change what {path} was learnt with: {'; '.join(found)}. "
            "Leave these flags out; a model with other options needs a name= of its own."
        )
    other_head = None if same_source else head
    timing = carry.label_options(
        parent.engine.recipe.inputs, options.given, other_head, from_topic=is_topic(cursor.source)
    )
    recipe = _inherited(parent.engine.recipe, options, spelling, same_source, timing)
    others = options.given.keys() - {*_FEATURES}
    joins = _joins(parent, options, head)
    if changed := agreement.differences(snapshot.manifest, options, others):
        gone = sorted(parent.engine.intake.joins.columns - joins.columns)
        recipe = structs.replace(
            recipe, inputs=_resettled(recipe, options, joins.sampled(head()), joins, gone)
        )
    if cursor.repeatable and not same_source:
        recipe.inputs.schema.changes = has_changes(head()) and parent.engine.task.has_labels
    recipe = structs.replace(recipe, inputs=with_timing(recipe.inputs, recipe.late))
    asked = registry.build(options.models.model, parent.options.get("raw", False))
    engine = engine_for(recipe, carry.learners(parent.engine.learners, asked), cursor)
    shared = cursor.grouped and cursor.common is None  # every partition starts from here
    state, arrays = carry.state(parent.engine, engine, shared=shared)
    if shared:  # their figures will be added up
        arrays = carry.without(arrays, "scores")
        state |= {"arrived": parent.engine.rows, "counts": Counts()}
        state["watch"] |= {"events": [], "counts": {}}
    engine.restore(state, arrays)
    engine.intake.joins = joins
    if changed:
        engine.models.expect_features()
    if not same_source or cursor.start != parent.cursor.position:
        engine.intake.change_source()
    cursor.parent, cursor.head_start = str(path.resolve()), parent.engine.rows
    cursor.rejected_before = engine.counts.rejected
    late = {key: getattr(recipe.late, key) for key in _keys("late") if key in parent.options | options.given}
    renewed += ["alert_rate"] * (recipe.alert_rate is None)
    inherited = {key: value for key, value in parent.options.items() if key not in renewed}
    typed = inherited | agreement.lasting(options) | {key: value for key, value in late.items() if value}
    log.info(f"Starting from {path}, after {engine.rows:,} rows. {engine.schema.describe()}")
    log.info(_what_differs(snapshot.manifest, parent, engine))
    return Run(engine, cursor, typed)


def _joins(parent: Run, options: Options, head: Callable[[], Batch]) -> Joins:
    """The parent's tables, unless `--join` or `--time` is given. Files are then read anew."""
    joins, schema, given = parent.engine.intake.joins, parent.engine.schema, options.given
    if not ("join" in given or (joins and "time" in given)):
        return joins
    texts = given.get("join", [f"{it.facts.key}={it.facts.source}" for it in joins.tables])
    columns = structs.replace(schema.options, time=given.get("time", schema.options.time))
    asked = replace(options, columns=columns, features=structs.replace(options.features, join=tuple(texts)))
    return joining.begin(head(), asked, parent=(schema, joins))


def _what_differs(manifest: Mapping[str, Any], parent: Run, engine: Engine) -> str:
    found = agreement.changes(manifest["recipe"], engine.recipe)
    before, now = parent.engine.learners, engine.learners
    for verb, models in (
        ("adds", [name for name in now if name not in before]),
        ("drops", [name for name in before if name not in now]),
        ("promotes", [name for name in now if name in parent.engine.shadows and not now[name].shadow]),
    ):
        if models:
            found.append(f"it {verb} {names.listed(models)}")
    waiting = engine.waiting.get("waiting")
    said = f"What differs from that run: {'; '.join(found)}." if found else "All its settings stay."
    return f"{said} {counted(waiting, 'row')} will go on waiting." if waiting else said


def _inherited(
    parent: Recipe, options: Options, spelling: tuple[str, ...], same_source: bool, late: LabelOptions
) -> Recipe:
    given, inputs = options.given, parent.inputs
    columns = structs.replace(inputs.schema.options, **{key: given[key] for key in spelling if key in given})
    inputs = structs.replace(
        inputs,
        schema=structs.replace(inputs.schema, options=columns),
        files=inputs.files if same_source else options.files,
        identified=inputs.identified or bool(columns.id),
        late=late,
    )
    changed = {key: given[key] for key in _ANSWERS if key in given}
    if "threshold" in given:
        changed["alert_rate"] = None
    return structs.replace(parent, inputs=inputs, **changed)


def _resettled(recipe: Recipe, options: Options, head: Batch, joins: Joins, gone: list[str]) -> Inputs:
    """A flag that is given takes the place of the parent's. Columns that are joined no more are `gone`."""
    old, given = recipe.inputs, options.given
    own = old.schema.options
    if own.columns:  # as they were before the hidden ones were let in
        own = structs.replace(own, columns=tuple(name for name in own.columns if name not in old.hidden))
    own = structs.replace(own, ignore=(*own.ignore, *old.hidden), task=old.schema.task)
    changes = {key: given[key] for key in _FEATURES if key in given and key in _keys("columns")}
    declared = {name for kind in KINDS for name in changes.get(kind, ())}
    for kind in KINDS:
        changes.setdefault(kind, tuple(it for it in getattr(own, kind) if not names.find(it, declared)))
    if "columns" in changes:
        changes.setdefault("ignore", ())
    texts = options.features.feature if given.keys() & {"feature", "features_from"} else old.expressions
    features = structs.replace(options.features, feature=tuple(filter(None, texts)), max_keys=old.max_keys)
    asked = replace(options, columns=structs.replace(own, **changes), features=features, late=recipe.late)
    incumbent = given.get("incumbent", old.schema.incumbent) or ""
    asked = replace(asked, models=structs.replace(options.models, incumbent=incumbent))
    before = _in_use(old)
    old.schema.leave_out([name for name in gone if name not in head.columns])
    if (former := old.schema.incumbent) and not names.find(incumbent, [former]):
        old.schema.leave_out([former])  # or it would become a feature
    new = settle(head, asked, parent=old.schema, joined=joins.columns)
    after = _in_use(new)
    for verb, changed in (("Added", after - before), ("Dropped", before - after)):
        if changed:
            log.info(f"{verb}: {names.listed(sorted(name.removesuffix('=') for name in changed))}.")
    dropped = tuple(sorted({*old.dropped, *before} - after))
    if old.horizon:
        check_kept(old.horizon, old.schema, new.schema)
    kept = {name: getattr(old, name) for name in ("files", "identified", "late", "horizon")}
    return structs.replace(new, dropped=dropped, **kept)


def _in_use(inputs: Inputs) -> set[str]:
    """The names of numbers' slots, and how those of levels begin."""
    used = set(inputs.expressions)
    for name, kind in inputs.schema.kinds().items():
        if name not in (*inputs.hidden, inputs.schema.incumbent):
            used |= {f"{name}.{part}=" for part in inputs.schema.columns[name].parts}
            used |= {"number": {name}, "time": set()}.get(kind, {f"{name}="})
    return used


def _keys(group: str) -> tuple[str, ...]:
    return GROUPS[group].__struct_fields__
