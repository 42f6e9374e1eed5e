"""The copy of a data frame in its run's folder, from which `compare` and `explain` read the rows again."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from stream_learn.base.errors import InputError
from stream_learn.data.batch import Batch, Places
from stream_learn.runs import files
from stream_learn.runs.run import Run
from stream_learn.runs.store import Store
from stream_learn.streams.frame import FrameSource
from stream_learn.streams.source import Source


def keep(source: Source, run: Run, store: Store) -> None:
    """Store a frame that begins with the run's rows. Columns that the run ignores may be private, and go."""
    assert isinstance(source, FrameSource)
    source.verify(run.cursor.identity)
    read = _columns_read(run, source.columns)
    table = pa.table({name: cells for name, cells in source.columns.items() if name in read})
    files.write_atomically(
        store.frame,
        lambda file: pq.write_table(
            table, file, compression="zstd", use_dictionary=False, write_page_checksum=True
        ),
    )


def kept(run: Run) -> pa.Table:
    assert run.path
    path = (Store.holding(run.path) or Store(run.path.parent)).frame
    try:
        return pq.ParquetFile(io.BytesIO(path.read_bytes()), page_checksum_verification=True).read()
    except (OSError, pa.ArrowException):
        raise InputError(
            f"{path} is missing or damaged. To write it again, pass the run's data frame to learn once more."
        ) from None


def _columns_read(run: Run, columns: dict[str, pa.Array]) -> set[str | None]:
    schema, options = run.engine.schema, run.engine.schema.options
    features = schema.feature_cells(Batch(Places.counted(0, 0), columns))
    nests = schema.nests()
    words = (name for name in columns if name.startswith(nests))
    roles = (options.target, options.id, options.weight, options.variance, options.by)
    label_time = schema.label_time[0] if schema.label_time else None
    keys = (*schema.keyed, *run.engine.intake.joins.keys)
    return {*features, *schema.left_out, *words, *roles, label_time, *keys}
