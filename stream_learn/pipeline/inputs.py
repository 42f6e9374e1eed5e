"""Settles how records become rows, from the flags and a source's first records."""

import logging
from collections.abc import Collection

from msgspec import structs

from stream_learn.base.errors import InputError
from stream_learn.data import values
from stream_learn.data.batch import Batch
from stream_learn.engine.recipe import Inputs
from stream_learn.features.checks import checked
from stream_learn.features.expression import parse_many
from stream_learn.pipeline.settings import Options
from stream_learn.runs import files
from stream_learn.runs.places import place
from stream_learn.schema import Schema, advise, booleans, incumbent, infer, names
from stream_learn.schema.arrivals import SETTLED_ROWS, Arrivals, Policy
from stream_learn.schema.codes import Codes
from stream_learn.schema.inference import KINDS, with_label_time
from stream_learn.schema.leaks import Leaks
from stream_learn.schema.options import ColumnOptions

log = logging.getLogger(__name__)


def settle(
    head: Batch,
    options: Options,
    *,
    classifier: bool = False,
    parent: Schema | None = None,
    joined: Collection[str] = (),
) -> Inputs:
    """Infer what the options leave open from a source's first records, and say what was settled.

    What a `parent` has settled stays so, unless a flag now declares a column otherwise. The `joined`
    columns are asked for, and so are never taken for a leak.
    """

    def inferred(columns: ColumnOptions) -> Schema:
        schema = infer(
            head, columns, classifier=classifier, labelled=not options.late.labels, incumbent=theirs
        )
        if options.late.label_time and len(head):
            schema = with_label_time(schema, options.late.label_time, head)
        if parent is None:
            return schema
        return _after(parent, schema, [*used, *joined], options.features.new_columns)

    texts = [*options.features.feature, *_terms_of(options.features.features_from)]
    used = _columns_in(texts, head)
    theirs = _incumbent_in(head, options.models.incumbent, parent)
    schema = inferred(options.columns)
    incumbent.check(schema, head)
    if _is_amount(schema, texts):
        schema = inferred(
            structs.replace(schema.options, numeric=(*schema.options.numeric, schema.options.time or ""))
        )
    if len(head) and parent is None:
        log.info(schema.describe())
        for advice in advise(head, schema):
            log.warning(advice)
    hidden = [name for name in used if name != schema.target and not schema.is_feature(name)]
    if hidden:
        schema = inferred(_reading_too(schema.options, hidden))
    schema.keyed = _window_keys(texts, head, schema, parent)
    if schema.tentative:  # a feature takes its columns as they are now
        schema.tentative = {
            name: it for name, it in schema.tentative.items() if name not in (*used, *schema.keyed)
        }
    if theirs in (*used, *schema.keyed):
        raise InputError(
            f"A --feature uses {theirs!r}, the --incumbent. Leave it out: the learners must be able to "
            "answer without that column."
        )
    if parent is None:
        _spell_classes_as(schema, options.late.default_label)
    _watch(schema, options.features.new_columns)
    return Inputs(
        schema=schema,
        files=options.files,
        expressions=checked(texts, schema),
        hidden=hidden,
        max_keys=options.features.max_keys,
        identified=bool(schema.options.id) or "id" in head.envelope,
    )


def _incumbent_in(head: Batch, typed: str | None, parent: Schema | None) -> str | None:
    if not typed or not len(head) or (parent and typed == parent.incumbent):
        return typed or None
    if (name := names.find(typed, list(head.columns), numbered=head.paired is None)) is None:
        raise names.unknown(typed, head.columns, "--incumbent")
    return name


def _reading_too(options: ColumnOptions, hidden: list[str]) -> ColumnOptions:
    """A feature may use a column that the flags leave out."""
    chosen = options.columns and (*options.columns, *hidden)
    ignored = tuple(name for name in options.ignore if name not in hidden)
    return structs.replace(options, columns=chosen, ignore=ignored)


def _window_keys(texts: list[str], head: Batch, schema: Schema, parent: Schema | None) -> tuple[str, ...]:
    """The columns that windows go by, as the source spells them."""
    windows = [window for text in texts for found in parse_many(text) for window in found.windows]
    known = {*head.columns, *schema.columns, *filter(None, [schema.options.by])}
    if parent:
        known.update(parent.keyed)
    keys = {names.find(window.by, known) for window in windows if window.by}
    return tuple(sorted(filter(None, keys)))


def _is_amount(schema: Schema, texts: list[str]) -> bool:
    """Whether a feature computes with a `--time` of epoch numbers, as in `sent - created`."""
    time = schema.options.time or ""
    if time not in schema.columns or not schema.columns[time].counted:
        return False
    return any(names.find(name, [time]) for name in _typed_in(texts))


def _spell_classes_as(schema: Schema, default_label: str | None) -> None:
    """The default label is a class from the start, so `0` and `false` take its spelling."""
    spelling = booleans.spelling_of(values.level(default_label))
    if spelling and schema.task == "classification":
        schema.spellings = dict(sorted((schema.spellings | {schema.target: spelling}).items()))
        schema.positives = tuple(dict.fromkeys(booleans.spelt(it, spelling) for it in schema.positives))


def _watch(schema: Schema, policy: Policy | None) -> None:
    """Guard against leaks and codes. What a parent has seen of them still counts."""
    arrivals = schema.arrivals or Arrivals()
    schema.arrivals = structs.replace(arrivals, policy=policy or arrivals.policy)
    schema.leaks = None if schema.arrivals.policy == "learn" else schema.leaks or Leaks()
    schema.codes = schema.codes or Codes()


def _after(parent: Schema, fresh: Schema, used: list[str], policy: Policy | None) -> Schema:
    def is_wanted(name: str) -> bool:
        return policy == "learn" or fresh.is_named(name) or name in used

    left_out = {name: None for name in parent.left_out if not is_wanted(name)}
    unmet = {name for name in fresh.columns.keys() - parent.columns.keys() if parent.is_feature(name)}
    if parent.arrivals and parent.arrivals.rows >= SETTLED_ROWS:  # these are judged when their rows come
        fresh.leave_out([name for name in unmet if not is_wanted(name)])
    fresh.leave_out(list(left_out))
    before, now = parent.options, fresh.options
    redeclared = {before.time} ^ {now.time}
    for kind in KINDS:
        redeclared |= set(getattr(before, kind)) ^ set(getattr(now, kind))
    kept = {name: it for name, it in parent.columns.items() if name not in redeclared & fresh.columns.keys()}
    label_time = fresh.label_time or parent.label_time
    columns = {
        name: it
        for name, it in sorted((fresh.columns | kept).items())
        if not label_time or name != label_time[0]
    }
    options = structs.replace(now, task=before.task)
    tentative = {name: it for name, it in (parent.tentative or {}).items() if name not in redeclared}
    return structs.replace(
        parent,
        options=options,
        columns=columns,
        marks=fresh.marks | parent.marks,
        label_time=label_time,
        incumbent=fresh.incumbent,
        left_out=left_out,
        tentative=tentative,
    )


def _typed_in(texts: list[str]) -> set[str]:
    expressions = [expression for text in texts for expression in parse_many(text)]
    return {name for found in expressions for name in (*found.columns, *(lag.column for lag in found.lags))}


def _columns_in(texts: list[str], head: Batch) -> list[str]:
    found = {names.find(name, list(head.columns), numbered=False) for name in _typed_in(texts)}
    return sorted(filter(None, found))


def _terms_of(path: str | None) -> list[str]:
    """What a fitted GMDH model added to the source's columns."""
    if path is None:
        return []
    manifest = files.read_named(place(path)).manifest
    if manifest["kind"] != "fitted" or "terms" not in manifest["fitted"]["summary"]:
        raise InputError(
            f"{path} is no fitted GMDH model. Make one with: fit SOURCE --model gmdh --out FILE.npz"
        )
    return [*manifest["inputs"]["expressions"], *manifest["fitted"]["summary"]["terms"]]
