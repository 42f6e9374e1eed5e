"""The settings that a run keeps for life, beside its learners."""

from msgspec import Struct

from stream_learn.features.forecasts.horizon import Horizon
from stream_learn.schema import Schema
from stream_learn.schema.options import FileOptions
from stream_learn.timeline.options import LabelOptions


class Inputs(Struct, kw_only=True):
    """How records become rows. A fitted model stores this too."""

    schema: Schema
    files: FileOptions
    expressions: list[str]
    hidden: list[str]  # columns that are read only for the expressions' sake
    max_keys: int
    identified: bool  # whether rows have ids
    late: LabelOptions = LabelOptions()
    dropped: tuple[str, ...] = ()  # features that `--from` has left behind. `city=` stands for its levels
    horizon: Horizon | None = None


class Recipe(Struct, kw_only=True):
    inputs: Inputs
    max_features: int
    threshold: float
    quantiles: tuple[float, ...] = ()  # those that were asked for
    alert_rate: float | None = None

    @property
    def late(self) -> LabelOptions:
        return self.inputs.late
