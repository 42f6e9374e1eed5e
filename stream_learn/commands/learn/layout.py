"""Whether a topic is partitioned as a group needs: a label with its row, and a key's rows together.

Producers differ in how they hash a key, so this goes by where the first and the latest records really lie.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from stream_learn.base.errors import InputError
from stream_learn.data.batch import LABEL_PARTITIONS
from stream_learn.data.rows import Rows
from stream_learn.pipeline.reading import reopen
from stream_learn.pipeline.settings import Options
from stream_learn.runs.run import Run
from stream_learn.schema import names
from stream_learn.streams.source import Source

_OFFSETS, _ROWS = 2000, 50_000  # looked at, from each end: of a partition, and at most of a topic
_STRAYS = 0.01  # the share of labels that may lie apart, as they do for a while after partitions are added
_EVIDENCE = 20  # labels


def labels_meet_rows(run: Run, options: Options) -> bool:
    """Raise if labels lie in other partitions than their rows. False if there are too few to tell."""
    if not (labels := run.engine.recipe.late.labels):
        return True
    refusal = f"--group with --labels needs {run.cursor.source} and {labels} partitioned alike by id"
    with reopen(run, options.kafka.parsed(), allow_gaps=True) as source:
        partitions = source.locate("earliest")
        late = sum(number >= LABEL_PARTITIONS for number in partitions)
        own = len(partitions) - late
        if own != late:
            raise InputError(f"{refusal}, and they have {own} and {late} partitions.")
        of_rows = _places(run, source, lambda rows: rows.ids, late=False)
        of_labels = _places(run, source, lambda rows: rows.ids, late=True)
    met = of_labels.keys() & of_rows.keys()
    apart = [it for it in met if not of_labels[it] <= of_rows[it]]
    if len(apart) > _STRAYS * len(met):
        raise InputError(
            f"{refusal}, and {len(apart):,} of {len(met):,} labels lie in another partition than their row, "
            f"such as that of {min(apart)!r}. Key both topics by the id, or leave out --group."
        )
    return own == 1 or len(met) >= _EVIDENCE


def partial_past(run: Run, options: Options) -> str | None:
    """What is wrong, if lags or windows see only a part of the rows that they are about."""
    features, by = run.engine.features, run.engine.schema.options.by
    if not features.pasts or by == names.KAFKA_KEY:
        return None
    derived = names.listed(features.bringable) if features.bringable else "the forecasts of --horizon"
    partial = f"Under --group, each partition works out {derived} from its own rows"
    with reopen(run, options.kafka.parsed(), allow_gaps=True) as source:
        if sum(number < LABEL_PARTITIONS for number in source.locate("earliest")) == 1:
            return None
        if by is None:
            return f"{partial}. For all rows, relay the topic into one partition."
        places = _places(run, source, lambda rows: rows.keys and rows.keys.text(), late=False)
    if split := [key for key, numbers in places.items() if len(numbers) > 1]:
        return f"{partial}, and those of {by} {min(split)!r} lie in several. Key the topic by {by}."
    return None


def _places(run: Run, source: Source, column: Callable[[Rows], Any], *, late: bool) -> dict[str, set[int]]:
    """For each value of a column, among the rows or the `late` labels, the partitions that have it."""
    places = defaultdict(set)
    schema, earliest = run.engine.schema, source.locate("earliest")
    ends = {it: end for it, end in source.locate("latest").items() if (it >= LABEL_PARTITIONS) == late}
    first = {it: max(earliest[it], run.cursor.start.get(it, (0, 0))) for it in ends}
    middle = {it: min((first[it][0] + _OFFSETS, 0), ends[it]) for it in ends}
    last = {it: max((ends[it][0] - _OFFSETS, 0), middle[it]) for it in ends}
    for start, stop in ((first, middle), (last, ends)):
        if start == stop:
            continue
        seen = 0
        for batch in filter(len, source.batches(start, stop)):
            cells = column(schema.read(batch, grow=False))
            values = cells.to_pylist() if cells else ()
            for value, number in zip(values, batch.places.partition, strict=False):
                if value is not None:
                    places[value].add(int(number) % LABEL_PARTITIONS)
            seen += len(batch)
            if seen >= _ROWS:
                break
    return places
