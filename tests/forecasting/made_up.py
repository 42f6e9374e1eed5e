"""Series with a known truth, and runs on them."""

import numpy as np
import pandas as pd

from stream_learn import forecast, learn
from tests.support import message


def days(count, start="2021-01-01"):
    return pd.date_range(start, periods=count)


def waves(times, series=3, season=7, seed=0):
    """In the order of time. Each series is a thousand times the last, with 5% of noise."""
    random, turns = np.random.default_rng(seed), np.arange(len(times)) / season
    truth = 10 + 3 * np.sin(2 * np.pi * turns)
    each = [
        pd.DataFrame(
            {"at": times, "k": f"s{k}", "y": 1000.0 ** (k % 3) * (truth + random.normal(0, 0.5, len(times)))}
        )
        for k in range(series)
    ]
    return pd.concat(each).sort_index(kind="stable").reset_index(drop=True)


def shops(count, series=6):
    """Sales rise by half at a fifth off, and halve on a feast."""
    frame, random = waves(days(count), series), np.random.default_rng(1)
    is_cut, is_feast = random.random(len(frame)) < 0.25, (random.random(count) < 0.06).repeat(series)
    frame["price"] = (1 + frame.index % series) * np.where(is_cut, 0.8, 1.0)
    frame["holiday"] = np.where(is_feast, "feast", None)
    return frame.assign(y=frame.y * np.where(is_cut, 1.5, 1.0) * np.where(is_feast, 0.5, 1.0))


def messages(frame):
    return [message(row) for row in frame.assign(at=frame["at"].astype(str)).to_dict("records")]


def learnt(folder, frame, horizon=7, out="run", **options):
    source = folder / f"{out}.csv"
    if frame is not None:
        frame.to_csv(source, index=False)
    return learn(source, **{"time": "at", "by": "k", "horizon": horizon, "out": folder / out} | options)


def ahead(folder, future=None, out="run", **options):
    return pd.DataFrame(forecast(folder / out, future, **options))


def beside_truth(said, frame):
    """With each row's relative `error`, and whether its interval has `covered` it."""
    both = said.assign(at=pd.to_datetime(said["at"])).merge(frame)
    assert len(both) == len(said)
    return both.assign(
        error=abs(both.prediction / both.y - 1), covered=both.y.between(both.lower, both.upper)
    )
