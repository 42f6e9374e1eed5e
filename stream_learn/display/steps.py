"""The table of a forecast's scores by step."""

from collections.abc import Mapping
from typing import Any

from stream_learn.display.tables import TextTable

_ROUND_STEPS = (1, 2, 3, 6, 12, 24, 48, 96, 168, 336, 720, 1440, 2880, 10_080)
_WEEKS = (1, 2, 3, 7, 14, 21, 28, 56, 91, 182, 364)
_DAY = 86_400


def by_step(result: Mapping[str, Any]) -> TextTable:
    """Some of the steps, for the model that answers beside the seasonal naive forecast."""
    steps, horizon = result["by_step"], result["horizon"]
    *_, model, naive, _ = steps[0]["scores"]
    chosen = [step for step in (_WEEKS if horizon["step"] == _DAY else _ROUND_STEPS) if step < len(steps)]
    rows = []
    for step in (*chosen, len(steps)):
        own, theirs = (steps[step - 1]["scores"][name] for name in (model, naive))
        rows.append([f"{step:,}", own["mase"], theirs["mase"], own["rmse"], theirs["rmse"], own["coverage"]])
    header = ["step", f"{model} mase", "seasonal mase", f"{model} rmse", "seasonal rmse", "coverage"]
    return TextTable("Scores by step", header, rows)
