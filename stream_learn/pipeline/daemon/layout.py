"""Whether a topic is partitioned as a group needs: a label with its row, and a key's rows together.

Producers differ in how they hash a key, so this goes by where the first and the latest records really lie.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import TypeAlias

from stream_learn.base.errors import InputError
from stream_learn.data.batch import LABEL_PARTITIONS
from stream_learn.data.schema import names
from stream_learn.pipeline.reading import reopen
from stream_learn.pipeline.settings import Options
from stream_learn.runs.run import Run
from stream_learn.streams.source import Source

_OFFSETS, _ROWS = 2000, 50_000  # looked at, from each end: of a partition, and at most of a topic
_STRAYS = 0.01  # the share of labels that may lie apart, as they do for a while after partitions are added
_EVIDENCE = 20  # labels
_ID = ""

Places: TypeAlias = dict[str, dict[str, set[int]]]  # by column and value, the partitions that have it


def labels_meet_rows(run: Run, options: Options) -> bool:
    """Raise if labels lie in other partitions than their rows. False if there are too few to tell."""
    if not (labels := run.engine.recipe.late.labels):
        return True
    refusal = f"--group with --labels needs {run.cursor.source} and {labels} partitioned alike by id"
    with reopen(run, options.kafka.parsed(), allow_gaps=True) as source:
        late = sum(number >= LABEL_PARTITIONS for number in source.locate("earliest"))
        if (own := len(source.locate("earliest")) - late) != late:
            raise InputError(f"{refusal}, and they have {own} and {late} partitions.")
        rows, told = (_places(run, source, late=late)[_ID] for late in (False, True))
    met = told.keys() & rows.keys()
    if len(apart := [it for it in met if not told[it] <= rows[it]]) > _STRAYS * len(met):
        raise InputError(
            f"{refusal}, and {len(apart):,} of {len(met):,} labels lie in another partition than their row, "
            f"such as that of {min(apart)!r}. Key both topics by the id, or leave out --group."
        )
    return own == 1 or len(met) >= _EVIDENCE


def warnings(run: Run, options: Options) -> Iterator[str]:
    """Of lags and windows that see only a part of the rows that they are about."""
    features, by = run.engine.features, run.engine.schema.options.by
    keys = {str(lag): by for it in features.expressions for lag in it.lags}
    keys |= {str(window): window.by for it in features.expressions for window in it.windows}
    if not keys:
        return
    with reopen(run, options.kafka.parsed(), allow_gaps=True) as source:
        if sum(number < LABEL_PARTITIONS for number in source.locate("earliest")) == 1:
            return
        places = _places(run, source, late=False)
    for key in dict.fromkeys(keys.values()):
        listed = names.listed([name for name in keys if keys[name] == key])
        partial = f"Under --group, each partition works out {listed} from its own rows alone"
        if key is None:
            yield f"{partial}. For all rows, relay the topic into one partition."
        elif split := [value for value, numbers in places[key].items() if len(numbers) > 1]:
            yield f"{partial}, and those of {key} {min(split)!r} lie in several. Key the topic by {key}."
        elif not places[key] and key != names.KAFKA_KEY:
            yield f"{partial}, so the topic must be keyed by {key}."


def _places(run: Run, source: Source, *, late: bool) -> Places:
    places: Places = defaultdict(lambda: defaultdict(set))
    schema, earliest = run.engine.schema, source.locate("earliest")
    ends = {it: end for it, end in source.locate("latest").items() if (it >= LABEL_PARTITIONS) == late}
    first = {it: max(earliest[it], run.cursor.start.get(it, (0, 0))) for it in ends}
    middle = {it: min((first[it][0] + _OFFSETS, 0), ends[it]) for it in ends}
    last = {it: max((ends[it][0] - _OFFSETS, 0), middle[it]) for it in ends}
    for start, stop in ((first, middle), (last, ends)):
        seen = 0
        for batch in filter(len, source.batches(start, stop) if start != stop else ()):
            rows = schema.read(batch, grow=False)
            columns = (
                rows.categories | rows.groups | ({str(schema.options.by): rows.keys} if rows.keys else {})
            )
            texts = {
                name: columns[name].text() for name in columns.keys() & {*schema.keyed, schema.options.by}
            }
            for name, values in (texts | ({} if rows.ids is None else {_ID: rows.ids})).items():
                for value, number in zip(values.to_pylist(), batch.places.partition.tolist(), strict=True):
                    if value is not None:
                        places[name][value].add(number % LABEL_PARTITIONS)
            if (seen := seen + len(batch)) >= _ROWS:
                break
    return places
