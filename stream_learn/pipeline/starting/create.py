"""A new run, from a source's first records."""

import logging

from msgspec import structs

from stream_learn.base.durations import rows_or_seconds, seconds
from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch
from stream_learn.engine.answers import column_of
from stream_learn.engine.choice import engine_of
from stream_learn.engine.engine import Engine
from stream_learn.engine.recipe import Inputs, Recipe
from stream_learn.features.expression import Window, parse_many
from stream_learn.features.forecasts.horizon import Horizon
from stream_learn.learners import registry
from stream_learn.learners.parts.learner import Learner
from stream_learn.pipeline.inputs import settle
from stream_learn.pipeline.settings import Options
from stream_learn.pipeline.starting import agreement, alarms
from stream_learn.pipeline.starting.task import has_classifier
from stream_learn.runs.run import Cursor, Run
from stream_learn.timeline.options import LabelOptions

log = logging.getLogger(__name__)


def cold(
    head: Batch, options: Options, cursor: Cursor, *, classes: bool = False, horizon: Horizon | None = None
) -> Run:
    """With `classes`, labels that are not in the head are known to be classes."""
    asked = options.models
    learners = registry.build(asked.model, asked.raw)
    inputs = settle(head, options, classifier=classes or has_classifier(options))
    alarms.check_flags(options, inputs.schema.task if len(head) else options.columns.task)
    if horizon:
        log.info(horizon.describe())
    recipe = Recipe(
        inputs=with_timing(structs.replace(inputs, horizon=horizon), options.late),
        max_features=asked.max_features,
        threshold=asked.threshold,
        quantiles=asked.quantiles,
        alert_rate=asked.alert_rate,
    )
    if not horizon or horizon.columns:
        learners = learners or registry.defaults(inputs.schema.task, asked.raw)
    return Run(engine_for(recipe, learners, cursor), cursor, agreement.lasting(options))


def engine_for(recipe: Recipe, learners: dict[str, Learner], cursor: Cursor) -> Engine:
    if learners and (horizon := recipe.inputs.horizon) and not horizon.columns:
        raise InputError(
            "With --horizon, --model names what learns the effect of other columns, and there are none. "
            "Leave it out."
        )
    engine = engine_of(recipe, learners)
    if len(set(engine.names)) < len(engine.names):
        raise registry.name_taken(engine.names[0])
    if recipe.quantiles and not engine.task.has_bands:
        raise InputError("--quantiles are for numbers, and the labels were taken for classes. Check --task.")
    if recipe.quantiles and (taken := learners.keys() & {"quantiles", *map(column_of, recipe.quantiles)}):
        raise InputError(f"--quantiles needs the name {taken.pop()!r}. Give that model another with name=.")
    if cursor.grouped and engine.features.windows:
        _check_by_partition(engine.features.windows.windows, engine.schema.options.by)
    return engine


def _check_by_partition(windows: list[Window], by: str | None) -> None:
    for window in windows:
        if window.by is None or window.by != by:
            raise InputError(
                f"With --group, {window} would see only one partition's rows. Key the topic by one column, "
                "and name that both in --by and in each window."
            )


def with_timing(inputs: Inputs, late: LabelOptions) -> Inputs:
    delay = rows_or_seconds(late.delay or "0")
    if isinstance(delay, float) and inputs.schema.options.time is None:
        raise InputError(f"--delay {late.delay} needs each row's time. Name its column with --time.")
    if late.default_label and not late.label_wait:
        raise InputError("--default-label needs --label-wait, to say when a label is not coming.")
    if late.label_wait and not (late.labels or late.label_time or (inputs.schema.changes and not delay)):
        raise InputError(
            "--label-wait and --default-label need a topic of --labels, --label-time, or Debezium's updates. "
            'If they come from --from and every row now holds its label, pass --label-wait "".'
        )
    lags = [lag for text in inputs.expressions for found in parse_many(text) for lag in found.lags]
    own = [lag for lag in dict.fromkeys(lags) if lag.column == inputs.schema.target]
    if own and (late.label_time or late.labels):
        fault = (
            "would always be missing with --labels"
            if late.labels
            else "could show a label before its --label-time"
        )
        raise InputError(f"{own[0]} {fault}. Leave it out, or use --delay.")
    for lag in own:
        span = lag.by if isinstance(lag.by, int) else seconds(lag.by)
        if type(span) is type(delay) and span < delay:
            log.warning(f"{lag} is shorter than --delay, so it is missing while that label is held back.")
    return structs.replace(inputs, late=late)
