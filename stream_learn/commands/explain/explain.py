"""From a record's place to the answer that it got: a server's if it came through one, else the learner's."""

import os
import re
from collections.abc import Mapping
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from stream_learn.base.errors import InputError
from stream_learn.commands.explain.rerun import Rerun
from stream_learn.commands.predict.opening import AnswerOptions, chosen_model
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.commands.serve.receipt import Receipt
from stream_learn.data.batch import LABEL_PARTITIONS, SERVED, Batch
from stream_learn.data.prediction import Prediction, with_bounds
from stream_learn.data.rows import Rows
from stream_learn.engine.answers import listed
from stream_learn.engine.engine import Engine
from stream_learn.engine.step import Step
from stream_learn.features.joins.joins import lacked_in
from stream_learn.pipeline.settings import Options
from stream_learn.pipeline.summary import strict
from stream_learn.runs.find import Found
from stream_learn.runs.places import place
from stream_learn.runs.run import Cursor
from stream_learn.runs.store import Store


class RecordPlace(NamedTuple):
    partition: int
    offset: int
    row: int  # within a packed message

    @classmethod
    def parse(cls, text: str) -> "RecordPlace":
        """
        >>> RecordPlace.parse("17"), RecordPlace.parse("2:17:5").row
        (RecordPlace(partition=0, offset=17, row=0), 5)
        """
        if not (match := re.fullmatch(r"(?:([0-9]{1,9}):)?([0-9]{1,18})(?::([0-9]{1,9}))?", text)):
            raise InputError(f"Write the row's place as PARTITION:OFFSET, such as 0:17, not {text!r}.")
        return cls._make(int(part or 0) for part in match.groups())

    def is_unread(self, cursor: Cursor) -> bool:
        return cursor.position.get(self.partition, (0, 0)) <= (self.offset, self.row)

    def within(self, batch: Batch) -> int | None:
        at = batch.places
        here = (at.partition == self.partition) & (at.offset == self.offset) & (at.row == self.row)
        return int(here.argmax()) if here.any() else None


def explain(
    run: str | os.PathLike[str],
    row: str | int,
    model: str | None = None,
    *,
    allow_pickle: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Replay a run to the row at `PARTITION:OFFSET`, and return what `stream-learn explain --json` prints."""
    at, kafka = RecordPlace.parse(str(row)), Options.of(options, ("kafka",)).kafka.parsed()
    store = _store_of(Store(place(run)), at)
    with closing(Rerun(store, at.is_unread, kafka, allow_pickle=allow_pickle)) as rerun:
        engine = rerun.run.engine
        if engine.features.forecasts:
            raise InputError("A run with --horizon cannot explain its forecasts.")
        name = chosen_model(AnswerOptions(model), engine.names)
        if (record := rerun.until(at.within)) is None:
            raise InputError(
                f"{rerun.run.cursor.source} has no row at {row}. It may not have come yet, or have been "
                "deleted or skipped."
            )
        before = rerun.run.copy().engine
        step = _of_a_row(rerun.step(record), str(row))
        answer = _learners_answer(step, name, before, engine) | {"model": name, "answered_by": "learn"}
        facts = _facts(step)
        doubts = [rerun.doubt()]
    served = record.envelope[SERVED][0].as_py() if SERVED in record.envelope else None
    if (receipt := Receipt.parse(served, rerun.run.cursor.id)) and model in (None, receipt.model):
        states = [_state_after(*it, kafka, allow_pickle) for it in receipt.stores(store)]
        doubts += [doubt for _, doubt in states]
        stored = StoredModel([found for found, _ in states], receipt.choice(allow_pickle))
        [given] = stored.worded(stored.answer(step.prepared.rows, explain=True))
        beside = {key: answer[key] for key in answer.keys() - {"base", "effects", "answered_by"}}
        answer = given | {
            "model": stored.name,
            "answered_by": "serve",
            "learner": dict(sorted(beside.items())),
        }
    notes = list(dict.fromkeys(filter(None, doubts)))
    return strict(at._asdict() | answer | facts | {"exact": not notes, "notes": notes})


def _store_of(store: Store, at: RecordPlace) -> Store:
    if store.folder.is_file():
        raise InputError(f"{store.folder} is a file. Name the run's folder.")
    if at.partition >= LABEL_PARTITIONS:
        raise InputError("That is a partition of the labels. Name the place of the row.")
    return store.partition(at.partition) if store.partitions() else store


def _of_a_row(step: Step | None, place: str) -> Step:
    assert step
    prepared = step.prepared
    if prepared.rejects:
        raise InputError(
            f"The record at {place} was rejected, and got no answer: {prepared.rejects[0].reason}."
        )
    if not len(prepared.kept):
        kind = "a row that had come before" if prepared.repeated else "an update"
        raise InputError(f"The record at {place} is {kind}, and got no answer. Name the row's first record.")
    return step


def _facts(step: Step) -> dict[str, Any]:
    """The row's id, and every value that the models had of it."""
    rows = step.prepared.rows
    [features] = listed(rows, sorted({*rows.numbers, *rows.categories}), slice(1))
    facts = {"id": None if rows.ids is None else rows.ids[0].as_py(), "features": features}
    if lacked := lacked_in(step.prepared.batch):
        facts["missing_keys"] = {name: keys[0].as_py() for name, keys in lacked.items()}
    return facts


def _learners_answer(step: Step, name: str, before: Engine, after: Engine) -> dict[str, Any]:
    """Its reasons come from the state after the step, which has any labels due just then, unless its own."""
    rows, number, recipe = step.prepared.rows, after.names.index(name), after.recipe
    quantiles = {}
    if after.task.has_bands:
        quantiles = dict(
            zip(with_bounds(recipe.quantiles), step.arrivals.quantiles[:, number].T, strict=True)
        )
    prediction = Prediction(step.arrivals.predictions[number], after.task.named_outputs(), quantiles)
    threshold = before.threshold(name, fresh=True)
    answers = after.task.answers(after.classes, recipe.quantiles, threshold, after.singles_out)
    has_learnt_it = step.taught.rows["given"][step.taught.seqs == step.prepared.seqs[0]].any()
    engine = before if has_learnt_it and before.task.outputs == after.task.outputs else after

    def bare(mixed: Rows) -> Prediction:
        return engine.predict(mixed, fresh=True, bare=True)[name]

    if not np.isnan(prediction.values).all():
        reasons = after.task.reasons(engine.features, engine.insight.typical(engine.features))
        prediction = reasons.added(prediction, rows, answers.shown(prediction), bare)
    return answers.worded(prediction)[0] | prediction.reasons(0)


def _state_after(
    store: Store, records: int, kafka: Mapping[str, str], allow_pickle: bool
) -> tuple[Found, str | None]:
    """The snapshot that had read so many, made again if it was thinned, and any doubt about that."""
    with closing(Rerun(store, lambda it: it.records <= records, kafka, allow_pickle=allow_pickle)) as rerun:
        run, path = rerun.run, store.snapshot_after(records)
        if run.cursor.records == records:
            return (path, run.apart()), None

        def last(batch: Batch) -> int | None:
            left = records - run.cursor.records
            return left - 1 if left <= len(batch) else None

        if (record := rerun.until(last)) is not None:
            rerun.step(record)
        found = path, run.apart()
        return found, rerun.doubt() if record else "The snapshot that answered cannot be made again."
