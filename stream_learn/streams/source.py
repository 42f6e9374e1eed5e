"""What the loop needs from any source."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, Self

from stream_learn.data.batch import Batch, Position

FRAME = "the data frame"  # the address of any


class Source(ABC):
    """Records in a fixed order, readable from any position. Opening one checks that it exists."""

    address: str  # as it is stored and shown: an absolute path or a URL, never a secret
    name: str  # short and safe as a folder name
    repeatable = True  # whether the same records can be read again
    kafka: Mapping[str, str] = {}  # the client options that it was opened with,
    allow_gaps = False  # which hold for the topics that it is joined with, as this does
    gaps: Sequence[tuple[int, int, int]] = ()  # partition, first and last offset: deleted unread

    @abstractmethod
    def batches(self, start: Position, stop: Position | None = None) -> Iterator[Batch]:
        """Yield what lies from `start` up to `stop`, or for as long as there can be more.

        A partition that `start` leaves out is read from its beginning, and one that `stop` leaves out
        not at all. While nothing arrives, an empty batch comes a few times a second.
        """

    def identity(self) -> dict[str, Any]:
        """JSON that tells this content from other content at the same address."""
        return {}

    def verify(self, identity: dict[str, Any]) -> None:  # noqa: B027
        """Raise unless the records that were here when `identity` was taken are still the same."""

    def completed(self, identity: dict[str, Any]) -> bool:
        """Whether the last record of that time was half written, and has grown since."""
        return False

    def locate(self, when: Literal["earliest", "latest"] | float) -> Position:
        """Where a topic begins, ends, or first reaches a time. Other sources have no offsets."""
        return {}

    def lag(self, position: Position | None = None) -> int:
        """How many offsets are known to lie ahead of a position, or of the last batch."""
        return 0

    def ends(self) -> Position:
        """Where a topic ends now. It is quick, any thread may ask, and it raises `Unavailable`."""
        return {}

    def behind(self, position: Position) -> float:
        """For how many seconds records are known to have lain past a position, or nothing has been known."""
        return 0.0

    @property
    def away(self) -> str | None:
        """Why the source does not answer, while it does not."""
        return None

    @property
    def blocked(self) -> int:
        """How many offsets lie behind open transactions, beyond the `lag`."""
        return 0

    def held_up(self, seconds: float) -> str | None:
        """Which open transaction has hidden records for longer than that, and the cure."""
        return None

    def commit(self, group: str, position: Position) -> None:  # noqa: B027
        """Show a position to Kafka's lag tools."""

    def close(self) -> None:  # noqa: B027
        """Release files and connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
