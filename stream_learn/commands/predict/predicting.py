"""`predict`: a stored model's answer for every record of a source."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
from msgspec import structs

from stream_learn.base.errors import InputError
from stream_learn.commands.predict.remarks import Remarks
from stream_learn.data.batch import Batch
from stream_learn.data.prediction import Prediction
from stream_learn.data.rows import Rows
from stream_learn.engine.answers import of_reasons
from stream_learn.engine.predictor import Predictor
from stream_learn.features.joins.joins import lacked_in
from stream_learn.pipeline.joining import joined
from stream_learn.pipeline.reading import check_rejects, open_as_asked, with_head
from stream_learn.pipeline.settings import Options
from stream_learn.schema import names, respelling
from stream_learn.schema.unchanged import with_unchanged
from stream_learn.streams.source import Source

log = logging.getLogger(__name__)


@contextmanager
def opened_as_learnt(
    predictor: Predictor, address: str, options: Options
) -> Iterator[tuple[Source, Batch, Iterator[Batch]]]:
    """The source, its head and its batches. The model's schema then reads that source's spelling."""
    schema, own = predictor.schema, predictor.schema.options
    categories = [name for name, kind in schema.kinds().items() if kind == "category"]
    words = (*categories, *schema.keyed, *predictor.past.joins.keys, *filter(None, (own.id, own.by)))
    reading = replace(options, columns=structs.replace(options.columns, categorical=words))
    with open_as_asked(address, reading, until_end=True, keys=own.by == names.KAFKA_KEY) as source:
        events = with_unchanged(source.batches({}), options.columns if options.columns.id else own)
        head, batches = with_head(events)
        joins = predictor.past.joins
        if len(head) and (keys := [it for it in joins.keys if not names.find(it, head.columns)]):
            raise InputError(
                f"{source.address} has no {names.listed(keys)}, which the model's --join goes by."
            )
        head, batches = joins.sampled(head), joined(batches, joins, source)
        schema.options = respelling.options_for(schema, head, options.given)
        yield source, head, batches


def tables(
    predictor: Predictor,
    remarks: Remarks,
    learnt_from: str,
    address: str,
    options: Options,
    answer: Callable[[Rows], Prediction],
) -> Iterator[dict[str, pa.Array]]:
    """Columns of predictions, with a row for every record. Lags and windows are read from the source too."""
    with opened_as_learnt(predictor, address, options) as (source, head, batches):
        first = predictor.read(respelling.as_told(head, options.columns))
        past = predictor.past.for_source(first, again=source.address == learnt_from)

        def table(batch: Batch, rows: Rows) -> dict[str, pa.Array]:
            for row, reject in rows.rejects.items():
                offset = batch.places.offset[row]
                remarks.warn(f"No prediction for the record at offset {offset}: {reject.reason}.")
            for name, keys in lacked_in(batch).items():
                remarks.warn(
                    f"The table of --join lacks the {name} {keys.drop_null()[0].as_py()!r}.", name + "="
                )
            usable = replace(rows[rows.usable()], strays=rows.strays) if rows.rejects else rows
            remarks.on_levels(predictor.unknown_levels(usable))
            prediction = answer(past.follow(usable))
            remarks.on_answered(usable, prediction)
            return _with_gaps(predictor.answers.columns(prediction) | of_reasons(prediction), rows)

        if not len(head):
            yield table(head, first)
            return
        _check_columns(predictor, first, source.address)
        records = rejected = 0
        for batch in filter(len, batches):
            rows = predictor.read(respelling.as_told(batch, options.columns))
            ids = pa.nulls(len(rows), pa.string()) if rows.ids is None else rows.ids
            yield ({} if first.ids is None else {"id": ids}) | table(batch, rows)
            records += len(rows)
            rejected += len(rows.rejects)
        check_rejects(rejected, records, "They have no prediction")


def _with_gaps(columns: dict[str, pa.Array], rows: Rows) -> dict[str, pa.Array]:
    """The usable rows' columns, with empty cells for the rejected ones."""
    if not rows.rejects:
        return columns
    places, usable = np.full(len(rows), -1), rows.usable()
    places[usable] = np.arange(len(usable))
    return {name: cells.take(pa.array(places, mask=places < 0)) for name, cells in columns.items()}


def _check_columns(predictor: Predictor, rows: Rows, address: str) -> None:
    wanted, present = predictor.schema.kinds(), {*rows.numbers, *rows.categories, *rows.bags}
    parts = {name: [f"{name}.{part}" for part in predictor.schema.columns[name].parts] for name in wanted}
    absent = [name for name in wanted if present.isdisjoint([name, *parts[name]])]
    if lacking := predictor.lacking(rows):
        raise InputError(
            f"{address} has no {names.listed(lacking)}, which the model's lags or windows go by."
        )
    if absent and len(absent) == len(wanted) and not predictor.features.pasts:
        raise InputError(f"{address} has none of the model's columns: {names.listed(absent)}.")
    if absent:
        log.warning(f"The first rows lack {names.listed(absent)}, which count as missing.")
