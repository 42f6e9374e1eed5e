"""Warnings that follow from the engine's state."""

from collections.abc import Iterator

from stream_learn.data.rows import Rows
from stream_learn.encoding.encoder import Encoder
from stream_learn.engine.hidden_ids import HiddenIds
from stream_learn.engine.intake import Intake
from stream_learn.engine.step import Step
from stream_learn.engine.tasks import Task
from stream_learn.features.features import Features
from stream_learn.schema import Schema, names
from stream_learn.timeline.clock import DISORDERED

_FEATURE_TRIAL_ROWS = 1000
_MANY_CLIPPED = 50
_FEW_CLASSES = 4


def after(step: Step, intake: Intake, encoder: Encoder, singled: bool) -> Iterator[str]:
    schema, features = intake.inputs.schema, intake.features
    for name in step.prepared.read.strays:
        kind = schema.columns[name].kind
        yield f"Some cells of {name!r} are no {kind}s. They are counted, and taken as missing."
    if features.keys.takeovers:
        yield "--max-keys is reached. Long unused keys give way, and lose their weights and lags."
    if features.keys.turned_away:
        yield "More keys are in use than --max-keys. The others get the shared weights alone, and no lags."
    if intake.task.has_labels and encoder.clipped >= _MANY_CLIPPED:
        yield "Many rows hold a value far beyond all others, which is clipped. Is it a code for --missing?"
    if any(past.disordered for past in features.pasts):
        yield DISORDERED
    yield from filter(None, [schema.other_unit(step.prepared.rows.time)])
    yield from _about_classes(intake.task, encoder, schema, singled)
    yield from _about_features(step, features, encoder)


def on_ids(watch: HiddenIds, rows: Rows, schema: Schema) -> Iterator[str]:
    amounts = (name for name in schema.columns if not schema.is_named(name))
    for name in watch.among(rows, amounts):
        yield (
            f"{name!r} is read as amounts, but its rows agree by value and not by size. If it holds ids, "
            f"start a run with --categorical {name}. If not, --numeric {name} ends this question."
        )


def _about_classes(task: Task, encoder: Encoder, schema: Schema, singled: bool) -> Iterator[str]:
    classes = task.classes
    if len(classes) > 2 and singled:
        positive = classes[task.positive]
        yield (
            f"There are more than two classes: {names.listed(classes[:3])}. Is one misspelt? "
            f"The threshold, probability and AUC concern {positive!r} against all others."
        )
        if not encoder.rows_of(task.positive):
            yield f"No label has been --positive {positive!r} so far. Check its spelling."
    if schema.guessed and len(classes) > _FEW_CLASSES and sum(map(str.isdigit, classes)) >= _FEW_CLASSES:
        yield (
            f"{schema.target!r} was taken for classes, but now holds many whole numbers. "
            "If it is a count, start a new run with --task regression."
        )


def _about_features(step: Step, features: Features, encoder: Encoder) -> Iterator[str]:
    due = encoder.rows - len(step.taught.rows) < _FEATURE_TRIAL_ROWS <= encoder.rows
    if not due or len(encoder.slots.names) == encoder.slots.cap:
        return
    for name in filter(step.prepared.rows.numbers.__contains__, features.names):
        if (slot := encoder.slots.find(name)) is None or not encoder.scales[slot]["variance"]:
            yield f"The feature {name} has been missing or constant so far, and so adds nothing."
