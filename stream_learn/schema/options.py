"""The flags that say how a source is read. The command line and TOML keys are made from these fields."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct, structs

TaskName: TypeAlias = Literal["regression", "classification", "anomaly"]
Positive = Annotated[int, Meta(ge=1, le=2**62)]


def about(description: str, metavar: str = "", flag: str = "") -> Meta:
    """A field's line in `--help`. A tuple field is a repeatable flag, which `A,B` also splits at commas."""
    return Meta(description=description, extra={"metavar": metavar, "flag": flag})


class ColumnOptions(Struct, frozen=True, kw_only=True):
    """Which columns play which part."""

    target: Annotated[str, about("The label's column: a name, or a number from 1.", "COL")] = "y"
    columns: Annotated[tuple[str, ...], about("Use only these columns as features.", "A,B")] = ()
    ignore: Annotated[tuple[str, ...], about("Leave these columns out.", "A,B")] = ()
    categorical: Annotated[tuple[str, ...], about("Read these columns as categories.", "A,B")] = ()
    weight: Annotated[str | None, about("The column of row weights.", "COL")] = None
    variance: Annotated[str | None, about("The column of known noise variances.", "COL")] = None
    missing: Annotated[tuple[str, ...], about("A further value that means missing.", "TOKEN")] = ()
    task: Annotated[TaskName | None, about("Inferred from the first labels. anomaly needs none.")] = None
    positive: Annotated[
        str | None, about("The class that a probability and --threshold concern.", "LABEL")
    ] = None
    id: Annotated[str | None, about("The column that identifies a row. It is no feature.", "COL")] = None
    time: Annotated[str | None, about("The column of event times.", "COL")] = None
    by: Annotated[str | None, about("Give each key its own weights and lags.", "COL|@key")] = None
    numeric: Annotated[tuple[str, ...], about("Read these columns as numbers.", "A,B")] = ()
    text: Annotated[tuple[str, ...], about("Read these columns as words.", "A,B")] = ()
    decimal: Annotated[Literal[".", ","] | None, about("The decimal mark, which settles 1,234.")] = None
    dates: Annotated[Literal["dmy", "mdy"] | None, about("The order that settles 01/02/2024.")] = None
    timezone: Annotated[str | None, about("The zone whose hours and weekdays count.", "NAME")] = None


class FileOptions(Struct, frozen=True, kw_only=True):
    """What settles a file that cannot be told from its content."""

    sheet: Annotated[str | None, about("The sheet of a workbook (the first table by default).", "NAME")] = (
        None
    )
    header: Annotated[Literal["yes", "no"] | None, about("Whether a table names its columns.")] = None
    delimiter: Annotated[str | None, about("What parts the cells: a character, tab or space.", "CHAR")] = None
    quote: Annotated[str | None, about("The quote character of a table, or none.", "CHAR")] = None
    encoding: Annotated[str | None, about("The text encoding, such as cp1252.", "NAME")] = None


class FileReading(FileOptions, frozen=True, kw_only=True):
    """All that a file's reader needs. A run stores the rest with its columns, as it holds for topics too."""

    decimal: str | None = None
    words: tuple[str, ...] = ()  # the columns whose cells are names, however much they look like numbers

    @classmethod
    def of(cls, files: FileOptions, columns: ColumnOptions) -> "FileReading":
        classes = columns.target if columns.task == "classification" else None
        words = (*columns.categorical, *columns.text, *filter(None, (columns.id, columns.by, classes)))
        return cls(**structs.asdict(files), decimal=columns.decimal, words=words)
