"""`fit`: one batch job over a source, and the file that holds its model."""

import logging
import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from stream_learn.base.arrays import nested, section
from stream_learn.base.errors import InputError
from stream_learn.base.spec import Spec
from stream_learn.data.cells import present
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.encoding.typical import Typical
from stream_learn.engine.intake import Intake
from stream_learn.engine.recipe import Inputs
from stream_learn.features.joins.joins import Joins, lacked_in
from stream_learn.offline import fitted, registry
from stream_learn.offline.fitted import Fitted
from stream_learn.offline.job import Job
from stream_learn.pipeline import joining
from stream_learn.pipeline.foresight import looking_ahead
from stream_learn.pipeline.inputs import settle
from stream_learn.pipeline.reading import check_rejects, open_as_asked, with_head
from stream_learn.pipeline.settings import Options
from stream_learn.pipeline.vetting import vetted, with_final_kinds
from stream_learn.runs import files
from stream_learn.runs.format import Snapshot
from stream_learn.runs.places import Place, place
from stream_learn.schema import names
from stream_learn.schema.updates import as_rows
from stream_learn.timeline.repeats import Repeats

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BatchModel:
    """A fitted model, with what it takes to turn records into its rows."""

    fitted: Fitted
    intake: Intake
    source: str
    threshold: float = 0.5

    def predict(self, rows: Rows, *, bare: bool = False) -> Prediction:
        return self.fitted.predict(with_keys(rows, self.intake.inputs), quiet=bare)

    def typical(self) -> Typical | None:
        return self.fitted.typical

    def knows(self, column: str, level: str) -> bool:
        return column not in self.fitted.levels or level in self.fitted.levels[column]

    def always_had(self) -> list[str]:
        columns, filled = self.intake.inputs.schema.columns, set(self.fitted.filled)
        return [name for name in columns if filled & {name, *(f"{name}.{it}" for it in columns[name].parts)}]

    def short_way(self) -> None:
        """It has none."""

    def save(self, path: Place) -> None:
        model, arrays = self.fitted.dump()
        names, past = self.intake.dump()
        manifest = {
            "kind": "fitted",
            "source": self.source,
            "threshold": self.threshold,
            "inputs": self.intake.inputs,
            "fitted": model,
            "state": names,
        }
        files.write(path, Snapshot(manifest, nested(fitted=arrays) | past))

    @classmethod
    def restore(cls, snapshot: Snapshot) -> "BatchModel":
        manifest, arrays = snapshot
        intake = Intake(msgspec.convert(manifest["inputs"], Inputs))
        intake.restore(manifest["state"], arrays)
        model = fitted.restore(manifest["fitted"], section(arrays, "fitted"))
        return cls(model, intake, manifest["source"], manifest["threshold"])


def begin_job(
    spec: Spec,
    inputs: Inputs,
    formula: str | None,
    start: Mapping[str, float] | str | None,
) -> Job:
    schema = inputs.schema
    if texts := [name for name, kind in schema.kinds().items() if kind == "text"]:
        log.warning(f"{spec.name} is a batch job, and so leaves out the words of {names.listed(texts)}.")
    return registry.start(
        spec,
        schema.task,
        formula=formula,
        start=_numbers(start),
        progress=lambda line: log.info(f"Fitting {spec.name}, {line}"),
        positive=schema.positive_of,
        derived=inputs.expressions,
        by=schema.options.by,
    )


def with_keys(rows: Rows, inputs: Inputs) -> Rows:
    """A batch job takes the `--by` key as one more category."""
    by = inputs.schema.options.by
    return (
        replace(rows, categories=rows.categories | {by: rows.keys}) if by and rows.keys is not None else rows
    )


def fit(
    source: Any,
    model: str = "ols",
    *,
    out: str | os.PathLike[str] | None = None,
    formula: str | None = None,
    start: Mapping[str, float] | str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Run one batch job, and return what `stream-learn fit --json` prints. The options are its flags.

    The source is a path, a URL, or a pandas, Polars or Arrow frame.
    """
    spec, asked = Spec.parse(model), Options.of(options, ("columns", "features", "files", "kafka"))
    spec.build(registry.JOBS)
    if asked.columns.task == "anomaly":
        raise InputError("A batch job needs labels. Use learn for --task anomaly.")
    with open_as_asked(source, asked, until_end=True) as opened:
        if out and place(out).resolve() == Path(opened.address):
            raise InputError("--out names the source. Choose another file for the model.")
        if out and place(out).is_dir():
            raise InputError(
                f"--out names the folder {out}. Name a file, such as {place(out) / 'model.npz'}."
            )
        head, batches = with_head(opened.batches({}))
        joins = joining.begin(head, asked) if len(head) else Joins()
        head, batches = joins.sampled(head), joining.joined(batches, joins, opened)
        asked, batches = looking_ahead(head, batches, asked, opened)
        inputs = settle(head, asked)
        batches = vetted(inputs, asked.late, as_rows(batches, inputs.schema), opened, {})
        batches = with_final_kinds(inputs.schema, batches, opened)
        intake, job, rejected = Intake(inputs), begin_job(spec, inputs, formula, start), Counter[str]()
        intake.joins, strays, missing_keys, records = joins, Counter[str](), Counter[str](), 0
        repeats = Repeats(by_id_alone=False, with_labels=True)
        for batch in filter(len, batches):
            rows = inputs.schema.read(batch)
            if rows.rejects and not rejected:
                at, reject = next(iter(rows.rejects.items()))
                log.warning(f"Rejected the record at offset {batch.places.offset[at]}: {reject.reason}.")
            rejected.update(reject.reason for reject in rows.rejects.values())
            records += len(batch)
            strays.update(rows.strays)
            wanted = np.ones(len(rows), np.bool_)
            wanted[list(rows.rejects)] = False
            wanted &= ~repeats.among(intake.as_sent(rows), wanted)
            for name, keys in lacked_in(batch).items():
                missing_keys[name] += int(np.count_nonzero(present(keys) & wanted))
            job.add(with_keys(intake.follow(rows if wanted.all() else rows[np.flatnonzero(wanted)]), inputs))
    for reason, _ in rejected.most_common(1):
        check_rejects(rejected.total(), records, f"Most often: {reason}")
    if strays:
        counted = names.listed([f"{name} ({count:,})" for name, count in strays.most_common()])
        log.warning(f"Cells that are not of their column's kind count as missing: {counted}.")
    for name, count in missing_keys.items():
        log.warning(
            f"The table of --join lacks the {name!r} of {count:,} rows, or had it only after their time."
        )
    result = BatchModel(job.finish(), intake, opened.address)
    if out:
        result.save(place(out))
    counts = {"rejected": rejected.total(), "strays": dict(strays)}
    if joins:
        counts["missing_keys"] = dict(missing_keys)
    return result.fitted.summary() | counts | ({"out": os.fspath(out)} if out else {})


def _numbers(start: Mapping[str, float] | str | None) -> dict[str, float]:
    """The first values of a formula's parameters.

    >>> _numbers("b1=1, w=2e3")
    {'b1': 1.0, 'w': 2000.0}
    """
    pairs = (
        [item.split("=") for item in start.split(",")] if isinstance(start, str) else (start or {}).items()
    )
    try:
        return {name.strip(): float(value) for name, value in pairs}
    except (TypeError, ValueError):
        raise InputError(f"Write --start as NAME=NUMBER,NAME=NUMBER, not {start!r}.") from None
