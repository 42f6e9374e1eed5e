"""The options of `learn`. Flags, TOML keys and Python arguments are all made from these fields."""

import os
import re
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct, structs

from stream_learn.base.durations import rows_or_seconds, seconds
from stream_learn.base.errors import InputError
from stream_learn.base.spec import convert_options
from stream_learn.schema.arrivals import Policy
from stream_learn.schema.options import ColumnOptions, FileOptions, Positive, about
from stream_learn.timeline.options import LabelOptions

S = TypeVar("S", bound=Struct)


class FeatureOptions(Struct, frozen=True, kw_only=True):
    """Columns that are derived from the source's own."""

    feature: Annotated[tuple[str, ...], about('A derived feature: "a*b", "lag(y, 1..3)".', "EXPRESSION")] = ()
    features_from: Annotated[str | None, about("Add the terms of a fitted GMDH model.", "FILE.npz")] = None
    join: Annotated[
        tuple[str, ...], about("Add the columns of a file or topic, by a key.", "COL=SOURCE")
    ] = ()
    max_keys: Annotated[Positive, about("The most --by keys that are told apart.", "N")] = 100_000
    new_columns: Annotated[
        Policy | None, about("What to do with a column that appears in a settled stream.")
    ] = None

    def __post_init__(self) -> None:
        joins_of(self.join)


def joins_of(texts: Sequence[str]) -> list[tuple[str, str]]:
    """Each `--join`'s column and source. An empty one is none."""
    parts = [text.partition("=") for text in texts if text]
    if not all(column and source for column, _, source in parts):
        raise InputError("Write each --join as COL=SOURCE, such as merchant=merchants.csv")
    return [(column, source) for column, _, source in parts]


class ModelOptions(Struct, frozen=True, kw_only=True):
    """What is learnt. A run keeps these for life."""

    model: Annotated[tuple[Any, ...], about("A learner, such as lms or mlp:hidden=64.", "SPEC")] = ()
    raw: Annotated[bool, about("No scaling, clipping or step normalising: the textbook rules.")] = False
    max_features: Annotated[
        int, Meta(ge=2, le=2**26), about("Features with a slot of their own. Later ones are hashed.", "N")
    ] = 32_768
    threshold: Annotated[
        float, Meta(gt=0, lt=1), about("The probability from which the positive class is chosen.", "P")
    ] = 0.5
    alert_rate: Annotated[
        Annotated[float, Meta(ge=1e-6, lt=1)] | None,
        about("Flag this share of the rows: anomalies, or the positive class.", "SHARE"),
    ] = None
    quantiles: Annotated[
        tuple[Annotated[float, Meta(ge=0.001, le=0.999)], ...],
        Meta(max_length=21),
        about("Quantiles of the label to predict, such as 0.1,0.5,0.9.", "P,P"),
    ] = ()
    horizon: Annotated[
        str | None, about("Forecast up to so many steps, or so long, ahead.", "N|DURATION")
    ] = None
    incumbent: Annotated[
        str | None, about("The column of another model's predictions, to score and to build on.", "COL")
    ] = None

    def __post_init__(self) -> None:
        if self.horizon is not None and not rows_or_seconds(self.horizon):
            raise InputError("--horizon must be more than 0")
        structs.force_setattr(self, "quantiles", tuple(sorted(set(self.quantiles))))


class StartOptions(Struct, frozen=True, kw_only=True):
    """Where a run begins, and what it leaves out."""

    offset: Annotated[str, about("Where a new run begins on a topic.", "earliest|latest|TIME")] = "earliest"
    from_: Annotated[str | None, about("Start from that state.", "SNAPSHOT|RUN[@TIME]")] = None
    skip: Annotated[tuple[str, ...], about("Leave out offsets or times.", "[PARTITION:]FIRST..LAST")] = ()


class RunOptions(Struct, frozen=True, kw_only=True):
    """How the process runs. None of this changes a result, and any of it may change on resuming."""

    out: Annotated[str | None, about("The run's folder (runs/<source name>).", "RUN")] = None
    until_end: Annotated[bool, about("Stop at the topic's present end.")] = False
    until_rows: Annotated[Positive | None, about("Stop once the run has learnt this many rows.", "N")] = None
    batch_size: Annotated[Positive, about("The most rows handled at once.", "N")] = 65_536
    snapshot_every: Annotated[str, about("Rows or time between snapshots.", "N|DURATION")] = "30s"
    keep: Annotated[str, about("How far back thinned snapshots reach.", "DURATION")] = "30d"
    predictions: Annotated[str | None, about("Where each row's prediction goes.", "PATH|KAFKA_URL")] = None
    dead_letters: Annotated[str | None, about("A topic for rejected records.", "KAFKA_URL")] = None
    exactly_once: Annotated[bool, about("Write the output topics in transactions.")] = False
    group: Annotated[str | None, about("Share the topic's partitions with other workers.", "NAME")] = None
    metrics_port: Annotated[
        Annotated[int, Meta(ge=1, le=65535)] | None, about("Serve /metrics and /health.", "PORT")
    ] = None
    metrics_host: Annotated[str, about("The address that --metrics-port binds to.", "HOST")] = "127.0.0.1"
    allow_gaps: Annotated[bool, about("Go on when unread offsets have been deleted.")] = False
    allow_pickle: Annotated[bool, about("Load River models, which can run any code.")] = False

    def __post_init__(self) -> None:
        if not rows_or_seconds(self.snapshot_every) or not seconds(self.keep):
            raise InputError("--snapshot-every and --keep must be more than 0")


class CompareOptions(Struct, frozen=True, kw_only=True):
    model: Annotated[tuple[str, ...], about("A batch job, beside ols and gmdh.", "SPEC")] = ()
    holdout: Annotated[float, Meta(gt=0, lt=1), about("The share of rows to score on.", "SHARE")] = 0.2
    window: Annotated[Positive, about("The most rows to cover: the run's latest.", "ROWS")] = 1_000_000
    formula: Annotated[str | None, about("The formula of --model curve.", "EXPRESSION")] = None
    start: Annotated[str | None, about("Its parameters and their first values.", "NAME=X,...")] = None
    allow_pickle: Annotated[bool, about("Load River models, which can run any code.")] = False


class ServeOptions(Struct, frozen=True, kw_only=True):
    model: Annotated[str | None, about("Which model answers (blend, if any).", "NAME")] = None
    port: Annotated[int, Meta(ge=0, le=65535), about("0 takes any free one.", "PORT")] = 8080
    host: Annotated[str, about("The address to bind to.", "HOST")] = "127.0.0.1"
    token: Annotated[str | None, about("Require this bearer token, or STREAM_LEARN_TOKEN.", "TOKEN")] = None
    no_token: Annotated[bool, about("Allow an address other than loopback without a token.")] = False
    write: Annotated[bool, about("Take POST /rows and /labels, and write them to the run's topics.")] = False
    no_follow: Annotated[bool, about("Answer from snapshots alone, and do not read the topic.")] = False
    threshold: Annotated[float | None, about("Choose the positive class from this probability.", "P")] = None
    fresh: Annotated[bool, about("Answer as for the very next row, by the last few labels.")] = False
    allow_pickle: Annotated[bool, about("Load River models, which can run any code.")] = False

    def __repr__(self) -> str:
        return "ServeOptions(...)"  # they may hold a token


class KafkaOptions(Struct, frozen=True, kw_only=True):
    kafka_option: Annotated[tuple[Any, ...], about("TLS, SASL or tuning for Kafka.", "KEY=VALUE")] = ()
    schema_registry: Annotated[str | None, about("Where the topics' schemas are registered.", "URL")] = None
    schema: Annotated[str | None, about("An .avsc or a Protobuf descriptor set.", "FILE")] = None

    def __repr__(self) -> str:
        return "KafkaOptions(...)"  # they may hold a password

    def parsed(self) -> dict[str, Any]:
        if not self.kafka_option:
            return self.schemas()
        from stream_learn.streams.kafka.options import parse_options

        return parse_options(self.kafka_option) | self.schemas()

    def schemas(self) -> dict[str, str]:
        """Those that a run remembers."""
        file = self.schema and str(Path(self.schema).expanduser().absolute())
        named = {"schema.registry.url": self.schema_registry, "schema.file": file}
        if given := {key: value for key, value in named.items() if value}:
            from stream_learn.streams.kafka.options import check_options

            check_options(given)  # a URL with a password in it must not be stored
        return given


GROUPS: dict[str, type[Struct]] = {
    "run": RunOptions,
    "models": ModelOptions,
    "columns": ColumnOptions,
    "features": FeatureOptions,
    "late": LabelOptions,
    "start": StartOptions,
    "files": FileOptions,
    "kafka": KafkaOptions,
}

_ALIASES = {"from": "from_", "models": "model", "features": "feature", "kafka_options": "kafka_option"}
_OBJECTS = ("model", "kafka_option")  # a Python caller's estimators and token providers
_COMMA_LISTS = ("columns", "ignore", "categorical", "numeric", "text", "quantiles")


@dataclass(frozen=True)
class Options:
    """Every group of options, and the values that were given rather than left to default."""

    run: RunOptions
    models: ModelOptions
    columns: ColumnOptions
    features: FeatureOptions
    late: LabelOptions
    start: StartOptions
    files: FileOptions
    kafka: KafkaOptions
    given: dict[str, Any] = field(repr=False)  # it may hold a password
    frames: dict[str, Any] = field(repr=False)  # the sources of `join` that are data frames, by address

    @classmethod
    def of(cls, values: Mapping[str, Any], allowed: Collection[str] = tuple(GROUPS)) -> "Options":
        """Sort loosely typed values into the allowed groups, and check them."""
        left = {key_of(key): value for key, value in values.items() if value is not None}
        frames: dict[str, Any] = {}
        if isinstance(left.get("join"), Mapping):
            left["join"], frames = _with_addresses(left["join"])
        groups: dict[str, Any] = {}
        given: dict[str, Any] = {}
        for name, group in GROUPS.items():
            keys = [key for key in group.__struct_fields__ if key in left and name in allowed]
            groups[name] = filled(group, {key: left.pop(key) for key in keys})
            given |= {key: getattr(groups[name], key) for key in keys}
        if left:
            raise InputError(f"There is no option {next(iter(left))!r}. See --help for the list.")
        return cls(**groups, given=given, frames=frames)


def _with_addresses(tables: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tables with an address for each data frame, and those frames as sources."""
    addresses, frames = dict(tables), {}
    for key, table in tables.items():
        if not isinstance(table, str | os.PathLike):
            from stream_learn.streams.frame import joined_frame

            source = joined_frame(table)
            addresses[key], frames[source.address] = source.address, source
    return addresses, frames


def filled(group: type[S], values: Mapping[str, Any]) -> S:
    """One group of options, from loosely typed values."""
    defaults = {it.name: it.default for it in structs.fields(group)}
    typed = {
        key: _loosen(key, value, defaults.get(key)) for key, value in values.items() if value is not None
    }
    try:
        return convert_options(typed, group, "the command")
    except InputError as error:
        named = re.fullmatch(r"Bad option for the command: (.*?)(?: - at `(\w+).*`)?\.", str(error), re.S)
        if not named:
            raise
        fault, key = named.groups()
        raise InputError(f"{flag_of(key)}: {fault}." if key else f"{fault.rstrip('.')}.") from None


def key_of(name: str) -> str:
    """The field that a flag, TOML key or argument sets."""
    name = name.replace("-", "_")
    return _ALIASES.get(name, name)


def flag_of(key: str) -> str:
    return "--" + key.rstrip("_").replace("_", "-")


def _loosen(key: str, value: Any, default: Any) -> Any:
    """Let one value stand for a list, and a path, number or time for text."""
    if hasattr(value, "tolist"):  # of numpy or pandas, such as a frame's `columns`
        value = value.tolist()
    if isinstance(value, Set):
        value = sorted(value, key=str)
    if not isinstance(default, tuple):
        return value if isinstance(default, int | float) else _text(value)
    if isinstance(value, Mapping):
        value = list(value.items()) if key in _OBJECTS else [f"{k}={_text(v)}" for k, v in value.items()]
    items = list(value) if isinstance(value, list | tuple) else [value]
    if key in _COMMA_LISTS:
        return [part.strip() for item in items for part in _text(item).split(",") if part.strip()]
    return items if key in _OBJECTS else [_text(item) for item in items]


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)


def is_topic(address: str) -> bool:
    return address.startswith("kafka:")
