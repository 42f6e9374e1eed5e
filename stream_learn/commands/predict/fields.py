"""Which of a caller's fields a stored model knows, and the batch that they make."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from stream_learn.base.errors import InputError
from stream_learn.data import limits
from stream_learn.data.batch import Batch
from stream_learn.data.cells import array_of
from stream_learn.data.frames import from_frame, index_columns, judged, width_of
from stream_learn.data.records import Record, batch_of
from stream_learn.engine.predictor import Predictor
from stream_learn.schema import names, respelling

MOST_UNKNOWN = 10  # fields that are named in an answer


class TooLarge(InputError):
    """The rows make too large a table."""


class Fields:
    def __init__(self, predictor: Predictor) -> None:
        schema, options = predictor.schema, predictor.schema.options
        roles = (options.target, options.id, options.weight, options.variance, options.time, options.by)
        known = [*schema.columns, *schema.keyed, *options.ignore, *filter(None, roles)]
        known += [*predictor.features.bringable, *predictor.past.joins.keys]
        self._schema, self._brought, self._known = schema, predictor.brought, set(map(names.fold, known))

    def unknown(self, given: Iterable[str]) -> list[str]:
        bags = self._schema.nests()
        new = (name for name in given if name not in self._schema.columns and not name.startswith(bags))
        unmet = (name for name in new if names.fold(self._brought.respaced(name)) not in self._known)
        return [name for name in unmet if self._schema.is_feature(name)]

    def batch_of_frame(self, X: Any) -> Batch:
        """With those levels of a pandas index that the model has learnt as columns."""
        index = {name: cells for name, cells in index_columns(X).items() if names.fold(name) in self._known}
        batch = from_frame(X)
        return replace(batch, columns=batch.columns | index)

    def batch_of(self, rows: Sequence[Mapping[str, Any] | Sequence[Any]], ids: Sequence[Any] = ()) -> Batch:
        """The rows, with only a few of their unknown fields, since each would be a whole column."""
        for width in set(map(width_of, rows)):
            respelling.check_width(self._schema, width)
        records = [judged({"x": x}) for x in rows]
        cells = [record.cells for record in records if isinstance(record, Record)]
        given = dict.fromkeys(name for own in cells for name in own)
        left_out = self._surplus(list(given))
        if left_out:
            for own in cells:
                for name in left_out.intersection(own):
                    del own[name]
        if len(rows) * (len(given) - len(left_out)) > limits.MESSAGE_CELLS:
            raise TooLarge(f"The rows make more than {limits.MESSAGE_CELLS:,} cells. Send fewer at once.")
        batch = batch_of(records)
        return replace(batch, envelope={"id": array_of(ids)}) if any(it is not None for it in ids) else batch

    def _surplus(self, fields: list[str]) -> set[str]:
        """The unknown ones beyond those that an answer names. Parts of known columns are named first."""
        if len(fields) <= MOST_UNKNOWN or len(self._schema.columns) >= limits.REMEMBERED_COLUMNS:
            return set()
        unknown = self.unknown(fields)
        unknown.sort(key=lambda name: name.partition(".")[0] not in self._schema.columns)
        return set(unknown[MOST_UNKNOWN:])
