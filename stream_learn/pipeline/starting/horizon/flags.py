"""The flags that cannot go with `--horizon`."""

from stream_learn.base.errors import InputError
from stream_learn.features.expression import parse_many
from stream_learn.features.forecasts.horizon import Horizon
from stream_learn.pipeline.settings import Options, flag_of
from stream_learn.schema import Schema, names

_LATE = "A forecast is judged as its rows come, each with its label"
_REFUSED = {
    "delay": "The horizon takes its place",
    **dict.fromkeys(("labels", "label_time", "label_wait", "default_label"), _LATE),
    **dict.fromkeys(("weight", "variance"), "Each series is weighed by its own errors"),
    **dict.fromkeys(("positive", "threshold", "alert_rate"), "Only numbers are forecast"),
    "join": "A table says nothing of the steps ahead, so put its columns in the rows and in FUTURE",
    "incumbent": "One column cannot hold a prediction for each step ahead",
    "raw": "Series are always scaled",
}


def check_flags(options: Options) -> None:
    """Of a run that forecasts."""
    for key, reason in _REFUSED.items():
        if options.given.get(key):
            raise InputError(f"{flag_of(key)} cannot go with --horizon. {reason}.")
    if options.columns.task not in (None, "regression"):
        raise InputError(
            f"--task {options.columns.task} cannot go with --horizon. Only numbers are forecast."
        )
    for text in options.features.feature:
        if any(found.lags or found.windows for found in parse_many(text)):
            raise InputError(
                f"--feature {text} cannot go with --horizon, which chooses its own lags and windows. "
                "A feature may use only what is known ahead."
            )


def check_kept(horizon: Horizon, old: Schema, new: Schema) -> None:
    """Of a run that goes on `--from` one that forecasts."""
    before, after = old.kinds(), new.kinds()
    lost = [name for name in horizon.columns if name in before and after.get(name) != before[name]]
    if new.options.time != old.options.time:
        lost.append(str(old.options.time))
    if lost:
        raise InputError(
            f"--from cannot drop or change {names.listed(lost)}, which the forecasts of --horizon go by. "
            "Start a new run."
        )
