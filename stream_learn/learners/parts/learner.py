"""The contract that every learner fits."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, ClassVar, NamedTuple, TypeAlias

from msgspec import Meta, Struct

from stream_learn.base.arrays import Arrays, Floats, RecArray, copy_into
from stream_learn.base.lanes import Packed
from stream_learn.encoding.encoded import Encoded
from stream_learn.schema.options import TaskName

Kernel: TypeAlias = Callable[[RecArray, RecArray, Packed], None]
"""Takes rows and their entries. For each row in turn it writes `forecasts[row, class]`, then learns."""


class Dimensions(NamedTuple):
    """What a learner must have room for."""

    slots: int
    classes: int  # 0 for regression, else at least 2
    positive: int = 1  # of the first two classes
    names: Sequence[str] = ()  # of the slots, for a learner that wants dicts

    @property
    def units(self) -> int:
        """Two classes share one output, which speaks for class 0."""
        return self.classes if self.classes > 2 else 1


class ColumnCurve(NamedTuple):
    """What one column adds to the score."""

    column: str
    at: list[float] | list[str]  # numbers in the data's units, or levels
    effects: Floats  # [place in `at`, unit]


class Learner(Struct, frozen=True, kw_only=True):
    """A learner's options. Its state is plain arrays: `init` makes them and `bind` advances them.

    A row of weight 0 teaches nothing, so the pass that learns is also the one that predicts.
    """

    tasks: ClassVar[tuple[TaskName, ...]] = ("regression", "classification")
    max_slots: ClassVar[float] = math.inf  # later ones are ignored
    has_textbook_rule: ClassVar[bool] = True  # for `raw`
    pickled: ClassVar[bool] = False
    training_only: ClassVar[tuple[str, ...]] = ()  # arrays that predicting never reads
    tables: ClassVar[tuple[str, ...]] = ("weights", "jumps", "first", "vectors")  # which a copy may round

    raw: bool = False
    shadow: bool = False  # learns and is scored, but stays out of the blend
    l2: Annotated[float, Meta(ge=0, le=1e100)] = 0.0

    def describe_lanes(self, dims: Dimensions) -> list[str]:
        """A few words on each lane."""
        return [""]

    def init(self, dims: Dimensions) -> Arrays:
        """The untrained state. That of a larger `Dimensions` must extend that of a smaller."""
        raise NotImplementedError

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        """The kernel, with the state filled in."""
        raise NotImplementedError

    def grow(self, state: Arrays, dims: Dimensions) -> Arrays:
        """The state with room for more slots or classes."""
        return copy_into(self.init(dims), state)

    def silenced(self, state: Arrays, used: int) -> Arrays:
        """The state, such that slots from `used` on have no effect until they are learnt."""
        return state

    def weights(self, state: Arrays) -> Floats | None:
        """For a linear model, the weights as `[slot, unit, lane]`."""
        return state.get("weights")

    def absences(self, state: Arrays) -> Floats | None:
        """If it learns from gaps: what each slot adds to the `weights`' sum in a row that lacks it."""
        return None

    def variances(
        self, state: Arrays, dims: Dimensions, columns: Floats, deviations: Floats
    ) -> list[dict[float, float]]:
        """For a model without weights to show: the variance that each column gives each lane's score.

        `columns` and `deviations` are those of the named slots, and the former are the keys of the result.
        The key 0 stands for a trend over `--time`.
        """
        return []

    def curves(self, state: Arrays, dims: Dimensions) -> list[ColumnCurve]:
        """For an additive model, those of its strong columns, the strongest first."""
        return []

    @property
    def standardised(self) -> bool:
        """Whether the weights apply to standardised values, rather than to the data's own units."""
        return not self.raw

    def store(self, state: Arrays) -> Arrays:
        """The state as a snapshot holds it."""
        return state

    def fetch(self, stored: Arrays) -> Arrays:
        """The inverse of `store`."""
        return stored

    def margins(self, state: Arrays, encoded: Encoded, levels: Sequence[float]) -> Floats | None:
        """How far these quantiles lie above each row's prediction, if the learner knows that exactly."""
        return None
