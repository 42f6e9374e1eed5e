"""A predictor from whatever has been stored: a run, the partitions of a group, or a fitted model."""

import logging
from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING, NamedTuple

from stream_learn.base.errors import InputError
from stream_learn.engine.choice import answering
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.predictor import Predictor
from stream_learn.runs import find
from stream_learn.runs.find import Found
from stream_learn.runs.format import Snapshot
from stream_learn.runs.run import Run

if TYPE_CHECKING:
    from stream_learn.offline.fitted import Fitted

log = logging.getLogger(__name__)


class AnswerOptions(NamedTuple):
    """How a stored model is to answer."""

    name: str | None = None
    threshold: float | None = None
    allow_pickle: bool = False
    fresh: bool = False


class Opened(NamedTuple):
    predictor: Predictor
    name: str
    classes: Sequence[str]
    threshold: float
    source: str  # that it has learnt from
    runs: Sequence[Run] = ()
    fitted: "Fitted | None" = None


def opened(found: Sequence[Found], choice: AnswerOptions) -> Opened:
    if choice.threshold is not None and not 0 < choice.threshold < 1:
        raise InputError("--threshold is a probability between 0 and 1.")
    _, first = found[0]
    model = _of_fitted(first, choice) if first.manifest["kind"] == "fitted" else _of_runs(found, choice)
    if choice.threshold and (task := model.predictor.schema.task) != "classification":
        kind = "a regression" if task == "regression" else "an anomaly detector"
        raise InputError(f"--threshold chooses between two classes, and this model is {kind}.")
    return model


def _of_fitted(snapshot: Snapshot, choice: AnswerOptions) -> Opened:
    from stream_learn.commands.fit import BatchModel

    model = BatchModel.restore(snapshot)
    name, classes = chosen_model(choice, [model.fitted.report["model"]]), model.fitted.classes or ()
    singled = model.intake.inputs.schema.positive is not None
    threshold = choice.threshold or model.threshold
    predictor = Predictor([model.intake], model, model.intake.task.answers(classes, (), threshold, singled))
    return Opened(predictor, name, classes, threshold, model.source, fitted=model.fitted)


def _of_runs(found: Sequence[Found], choice: AnswerOptions) -> Opened:
    """The models have learnt every label at hand, but features go on as if the source had not ended."""
    stored = [Run.restore(*find.of_run(*it), allow_pickle=choice.allow_pickle) for it in found]
    runs = [run.settled() for run in stored]
    first, ensemble = stored[0].engine, Ensemble([run.engine for run in runs])
    hint = " The batch models of compare are files in the run's folder, under batch."
    name = chosen_model(choice, ensemble.names, hint)
    for warning in {run.engine.shortfall(name, fresh=choice.fresh) for run in runs} - {None}:
        log.warning(warning)
    for run in stored[1:]:
        first.schema.columns = run.engine.schema.columns | first.schema.columns
    threshold = choice.threshold or median(it.threshold(name, fresh=choice.fresh) for it in ensemble.engines)
    answers = first.task.answers(ensemble.classes, first.recipe.quantiles, threshold, ensemble.singles_out)
    intakes = [run.engine.intake for run in stored]
    predictor = Predictor(intakes, answering(ensemble, name, fresh=choice.fresh), answers)
    return Opened(predictor, name, ensemble.classes, threshold, runs[0].cursor.source, runs)


def chosen_model(choice: AnswerOptions, names: Sequence[str], hint: str = "") -> str:
    if choice.name and choice.name not in names:
        raise InputError(f"There is no model {choice.name!r} here. Choose from {', '.join(names)}.{hint}")
    return choice.name or names[-1]
