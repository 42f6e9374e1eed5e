"""What a server writes beside a row: which model answers it. A retry and `explain` then ask the same one."""

from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qs, urlencode

from stream_learn.commands.predict.opening import AnswerOptions
from stream_learn.commands.predict.stored import StoredModel
from stream_learn.data.batch import LABEL_PARTITIONS
from stream_learn.runs.store import Store

ALONE = -1  # in place of a partition, for a run that is no group's


class Receipt(NamedTuple):
    run: str  # the start of its id, since several may read one topic
    model: str
    records: dict[int, int]  # that the snapshot of each partition had read
    fresh: bool
    threshold: float | None

    @classmethod
    def of(cls, model: StoredModel) -> "Receipt":
        records = {}
        for run in model.runs:
            own = run.cursor.grouped and (run.cursor.records or len(model.runs) > 1)
            records[min(run.cursor.position) % LABEL_PARTITIONS if own else ALONE] = run.cursor.records
        return cls(
            model.runs[0].cursor.id[:8], model.name, records, model.choice.fresh, model.choice.threshold
        )

    def __str__(self) -> str:
        """
        >>> print(Receipt("9f3c01aa", "blend", {ALONE: 17379}, False, None))
        run=9f3c01aa&model=blend&records=17379
        """
        records = [
            count if number == ALONE else f"{number}:{count}" for number, count in self.records.items()
        ]
        fields = self._asdict() | {"records": records}
        return urlencode({name: value for name, value in fields.items() if value}, doseq=True, safe=":")

    @classmethod
    def parse(cls, text: object, run_id: str) -> "Receipt | None":
        """None unless it is one of that run's. Anyone may have written it."""
        with suppress(KeyError, ValueError):
            fields = parse_qs(str(text))
            records = {}
            for number, _, count in (it.rpartition(":") for it in fields["records"]):
                records[int(number or ALONE)] = int(count)
            threshold = float(fields["threshold"][0]) if "threshold" in fields else None
            if (run := fields.get("run", [""])[0]) == run_id[:8]:
                return cls(run, fields["model"][0], records, "fresh" in fields, threshold)
        return None

    def choice(self, allow_pickle: bool) -> AnswerOptions:
        return AnswerOptions(self.model, self.threshold, allow_pickle, self.fresh)

    def stores(self, store: Store) -> list[tuple[Store, int]]:
        """Where its snapshots were, with their records, given any folder of the run."""
        whole = Store(store.folder.parent.parent) if store.is_partition else store
        return [(whole if it == ALONE else whole.partition(it), count) for it, count in self.records.items()]
