"""`learn`, from its options to its summary."""

import logging
import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from stream_learn.base.errors import InputError
from stream_learn.commands.learn import start
from stream_learn.commands.learn.status import StatusFile
from stream_learn.commands.learn.worker import Observer, Worker
from stream_learn.learners import registry
from stream_learn.pipeline.reading import Skip, check_rejects, open_as_asked, reopen, unread
from stream_learn.pipeline.settings import Options, is_topic
from stream_learn.pipeline.signals import stop_on_signals
from stream_learn.pipeline.summary import summarise
from stream_learn.runs.places import place
from stream_learn.runs.run import Run
from stream_learn.runs.store import Store
from stream_learn.streams.open import address_of
from stream_learn.streams.source import FRAME, Source

log = logging.getLogger(__name__)

_NOT_CSV = (".parquet", ".arrow", ".xlsx", ".json", ".jsonl", ".npz", ".gz", ".zst")


def learn(source: Any, *, stop: threading.Event | None = None, **options: Any) -> dict[str, Any]:
    """Learn from a file, a topic, a generator or a data frame, and return what `learn --json` prints.

    The options are that command's flags, with `_` for `-` and `from_` for `--from`. `model` is a spec or
    a River estimator, or a list of them, or a dict of them by name. Setting `stop` ends the run cleanly;
    without one, SIGTERM and Ctrl-C do.
    """
    asked = Options.of(options)
    if own := registry.settings_of(asked.models.model):
        if own.get("max_features") not in (None, asked.given.get("max_features", own.get("max_features"))):
            raise InputError("The run and one of its models differ in max_features. Give it once.")
        for kind in own.keys() & {"categorical", "text"}:
            own[kind] = list(dict.fromkeys([*getattr(asked.columns, kind), *own[kind]]))
        asked = Options.of(options | own)
    with ExitStack() as stack:
        if stop is None:
            stop = stack.enter_context(stop_on_signals())
        return run_daemon(source, asked, stop)


def run_daemon(
    given: object, options: Options, stop: threading.Event, observers: Sequence[Observer] = ()
) -> dict[str, Any]:
    address = address_of(given)
    _check(address, options)
    with ExitStack() as stack:
        source = stack.enter_context(open_as_asked(given, options, **start.topic_arguments(options)))
        store = Store(place(options.run.out or Path("runs", source.name), stop))
        if not options.run.group:
            ends_by_itself = options.run.until_end or options.run.until_rows or not is_topic(address)
            stack.enter_context(store.locked(stop, one_off=bool(ends_by_itself)))
        observers = [*observers, StatusFile()]
        if options.run.metrics_port:
            from stream_learn.commands.learn.metrics import serving_metrics

            observers.append(
                stack.enter_context(serving_metrics(options.run.metrics_host, options.run.metrics_port))
            )
        if options.run.group:
            from stream_learn.commands.learn.group import share

            runs = share(store, source, options, stop, observers)
        else:
            runs = [_alone(store, source, options, stop, observers)]
    counts = Counter[str]()

    def counted(run: Run) -> Run:
        counts.update(records=run.cursor.records, rejected=run.rejected)
        return run.settled()

    summary = summarise(map(counted, runs))
    advice = f"The reasons are in {store.rejects.name}, in {store.folder}"
    check_rejects(counts["rejected"], counts["records"], advice)
    return summary | {"run": str(store.folder)}


def _alone(
    store: Store, source: Source, options: Options, stop: threading.Event, observers: list[Observer]
) -> Run:
    batches = None
    if run := start.resume(store, source, options):
        log.info(f"Resuming {store.folder} after {run.engine.rows:,} rows. {run.engine.schema.describe()}")
    else:
        run, batches = start.begin(store, source, options, stop)
    if run.path is None:
        log.info("There were no records to learn from, so nothing is saved.")
        return run
    with ExitStack() as stack:
        if source.address == FRAME:
            from stream_learn.pipeline.kept_frame import keep

            keep(source, run, store)
        elif batches is None:  # the run's own settings say how to read, whichever flags were left out
            source.close()
            source = stack.enter_context(
                reopen(run, options.kafka.parsed(), **start.topic_arguments(options))
            )
        batches = batches or unread(run, source)
        commit = partial(source.commit, f"stream-learn-{store.folder.resolve().name}")
        Worker(run, store, source, options, commit).work(batches, stop, observers)
    return run


def _check(address: str, options: Options) -> None:
    """Refuse what can be refused before the source is touched."""
    run = options.run
    registry.build(options.models.model)
    for text in options.start.skip:
        Skip.parse(text)
    only_for_topics = {
        "--group": run.group,
        "--labels": options.late.labels,
        "--offset": options.start.offset != "earliest",
        "--by @key": options.columns.by == "@key",
    }
    for flag, given in only_for_topics.items():
        if given and not is_topic(address):
            raise InputError(f"{flag} needs a Kafka topic as the source, and {address} is none.")
    if run.group and run.until_rows:
        raise InputError("--until-rows needs one process that sees every row, so not --group.")
    path = run.predictions if run.predictions and not is_topic(run.predictions) else ""
    if path == "-" or "://" in path or path.lower().endswith(_NOT_CSV):
        raise InputError(f"--predictions writes a CSV file or a topic, not {path}. Name one like said.csv.")
    if run.exactly_once and not (run.dead_letters or is_topic(run.predictions or "")):
        raise InputError(
            "--exactly-once is for a topic in --predictions or --dead-letters. "
            "The model and its files count each row once without it."
        )
    for flag, target in (("--predictions", run.predictions), ("--dead-letters", run.dead_letters)):
        if target and _place(target) in (_place(address), _place(options.late.labels or address)):
            raise InputError(f"{flag} names what this run reads. Send them somewhere else.")


def _place(address: str) -> object:
    if not is_topic(address):
        return Path(address).expanduser().resolve()
    from stream_learn.streams.kafka.address import Address

    return Address.parse(address)
