"""The flags that go with `--task anomaly` and `--alert-rate`."""

from stream_learn.base.errors import InputError
from stream_learn.pipeline.settings import Options, flag_of

_NO_LABELS = "It learns without labels"
_REFUSED = {
    **dict.fromkeys(("delay", "labels", "label_time", "label_wait", "default_label", "positive"), _NO_LABELS),
    **dict.fromkeys(("model", "raw"), "It has one model of its own"),
    **dict.fromkeys(("weight", "variance"), "Every row counts alike"),
    "incumbent": "Without labels, no model can be scored",
    "quantiles": "A score has none",
    "threshold": "--alert-rate sets its threshold",
}


def check_flags(options: Options, task: str | None) -> None:
    if "alert_rate" in options.given and task == "regression":
        raise InputError(
            "--alert-rate is for anomalies or a positive class, and this is a regression. Check --task."
        )
    if options.given.keys() >= {"alert_rate", "threshold"}:
        raise InputError("--alert-rate sets the threshold, so leave out --threshold.")
    if task == "anomaly":
        for key, reason in _REFUSED.items():
            if options.given.get(key):
                raise InputError(f"{flag_of(key)} cannot go with --task anomaly. {reason}.")
