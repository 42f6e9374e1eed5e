"""`--horizon`, beside the seasonal naive method, LightGBM on lags and statsforecast's MSTL.

STREAM_LEARN_DATA=FOLDER python -m benchmarks.forecasts [m4] [day_ahead] [with_columns] [memory]
"""

import io
import logging
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import data_folder, geometric_mean, heading, row, run_chosen
from stream_learn import forecast, learn

ORIGINS, REFITS, SCORED = 60, 4, 0.3  # the origins lie in that last share of the times
HOUR, DAY = pd.Timedelta("1h"), pd.Timedelta("1D")


def command(*arguments):
    """Its output, and the CPU seconds that it took."""

    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    done = subprocess.run([sys.executable, "-m", "stream_learn", *arguments], capture_output=True, check=True)
    return done.stdout, spent() - before


def learn_and_forecast(source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        _, learning = command("learn", source, "--out", folder, *flags)
        printed, forecasting = command("forecast", folder)
    return pd.read_csv(io.BytesIO(printed)), learning + forecasting


def m4():
    from statsforecast import StatsForecast
    from statsforecast.models import MSTL

    source = data_folder() / "series/m4_hourly.csv.gz"
    past, future = pd.read_csv(source), pd.read_csv(source.with_name("m4_hourly_next.csv.gz"))
    scales = past.groupby("series").y.apply(lambda it: it.diff(24).abs().mean())

    def show(name, said, seconds):
        both = future.merge(said, on=["series", "hour"], validate="1:1")
        assert len(both) == len(future)
        mase = ((both.y - both.prediction).abs().groupby(both.series).mean() / scales).mean()
        covered = f"{both.y.between(both.lower, both.upper).mean():.1%}" if "lower" in both else "-"
        row(name, f"{mase:.3f}", covered, f"{seconds:.1f}")

    heading("M4 hourly, 48 hours ahead", "MASE", "90% interval covers", "CPU seconds")
    flags = "--time", "hour", "--by", "series", "--horizon", "48h"
    learn_and_forecast(source.with_name("m4_hourly_next.csv.gz"), *flags)  # which compiles the kernels
    show("`learn` and `forecast`", *learn_and_forecast(source, *flags))
    began = time.process_time()
    table = past.assign(ds=pd.to_datetime(past.hour), unique_id=past.series)[["unique_id", "ds", "y"]]
    said = StatsForecast([MSTL([24, 168])], freq="h").forecast(df=table, h=48)
    seconds = time.process_time() - began
    said = said.assign(series=said.unique_id, hour=said.ds.astype(str), prediction=said.MSTL)
    show("`MSTL([24, 168])`", said, seconds)


def public_series():
    """Each as `at`, `series` and `y`, then its other columns, and its step."""
    folder = data_folder()
    bikes = pd.read_csv(folder / "streams/bike_hour.csv.gz")
    bikes["at"] = pd.to_datetime(bikes.dteday) + bikes.hr * HOUR
    air = pd.read_csv(folder / "streams/beijing_pm25.csv.gz")
    air["at"] = pd.to_datetime(air[["year", "month", "day", "hour"]])
    power = pd.read_csv(folder / "field/vic_electricity.csv.gz", parse_dates=["time"])
    pizzas = pd.read_csv(folder / "jobs/pizzas.csv.gz", parse_dates=["hour"])
    sets = {
        "bike_hour": (bikes.rename(columns={"cnt": "y"}), ["workingday", "weathersit", "temp", "hum"], HOUR),
        "beijing_pm25": (air.rename(columns={"pm2.5": "y"}), ["DEWP", "TEMP", "PRES", "Iws", "cbwd"], HOUR),
        "vic_electricity": (
            power.rename(columns={"time": "at", "demand": "y"}),
            ["temperature", "holiday"],
            HOUR / 2,
        ),
        "pizzas": (pizzas.rename(columns={"hour": "at", "pizza": "series", "sold": "y"}), [], HOUR),
    }
    for name, (frame, columns, step) in sets.items():
        frame = frame.assign(series=frame.get("series", name)).dropna(subset="y")
        frame = frame.drop_duplicates(["series", "at"]).sort_values("at", kind="stable")
        yield name, frame[["at", "series", "y", *columns]].reset_index(drop=True), columns, step


def ours(frame, origins, columns):
    """The run stops at each origin, forecasts, and is resumed."""
    said = []
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(source := Path(folder, "series.csv"), index=False)
        for origin in origins:
            rows = int((frame["at"] <= origin).sum())
            learn(source, time="at", by="series", horizon="24h", out=Path(folder, "run"), until_rows=rows)
            ahead = frame[rows:][frame["at"][rows:] <= origin + DAY].drop(columns="y")
            said.append(
                pd.DataFrame(forecast(Path(folder, "run"), ahead if columns else None)).assign(origin=origin)
            )
    said = pd.concat(said)
    return said.assign(at=pd.to_datetime(said["at"]))


def lagged(series, columns, targets, steps, day):
    """LightGBM's features for these places in one gapless series, each so many steps after its origin."""
    y, origins = series.y.ffill(), targets - steps
    features = {"step": steps, "time": targets % day, "weekday": series.index.day_of_week[targets]}
    features["day"] = series.index.day_of_year[targets]
    for lag in (0, 1, 2, day, 7 * day):
        features[f"origin {lag}"] = y.to_numpy()[origins - lag]
    for days in (1, 2, 3, 7, 14):
        features[f"days {days}"] = y.to_numpy()[targets - days * day]
    for days in (1, 7):
        features[f"mean {days}"] = y.rolling(days * day).mean().to_numpy()[origins]
    for name in columns:
        values = series[name] if series[name].dtype.kind == "f" else series[name].astype("category").cat.codes
        features |= {name: values.to_numpy()[targets], f"{name} before": values.to_numpy()[targets - day]}
    return pd.DataFrame(features)


def boosted(frame, origins, columns, step):
    """One model for all steps and series, refitted on all history a few times."""
    import lightgbm

    day, random, said = DAY // step, np.random.default_rng(0), []
    times = pd.date_range(frame["at"].min(), frame["at"].max(), freq=step)
    each = {name: it.set_index("at").reindex(times) for name, it in frame.groupby("series")}
    for served in np.array_split(times.get_indexer(origins), REFITS):
        known = np.arange(15 * day, served[0] + 1).repeat(2)
        steps = random.integers(1, day + 1, len(known))
        X = pd.concat(
            lagged(it, columns, known, steps, day).assign(key=i) for i, it in enumerate(each.values())
        )
        y = np.concatenate([it.y.to_numpy()[known] for it in each.values()])
        model = lightgbm.LGBMRegressor(
            n_estimators=200, learning_rate=0.05, min_child_samples=50, n_jobs=1, verbose=-1
        )
        model.fit(X[~np.isnan(y)], y[~np.isnan(y)])
        steps = np.tile(np.arange(1, day + 1), len(served))
        targets = served.repeat(day) + steps
        for key, (name, series) in enumerate(each.items()):
            X = lagged(series, columns, targets, steps, day).assign(key=key)
            places = {"series": name, "at": times[targets], "origin": times[targets - steps]}
            said.append(pd.DataFrame(places | {"lightgbm": model.predict(X), "naive": X["days 1"]}))
    return pd.concat(said)


def compare(title, *, given):
    heading(title, "RMSE", "Seasonal naive", "LightGBM", "Over LightGBM's", "90% interval covers")
    ratios = []
    for name, frame, columns, step in public_series():
        if given and not columns:
            continue
        columns = columns if given else []
        frame = frame[["at", "series", "y", *columns]]
        times = frame["at"][frame["at"] <= frame["at"].max() - DAY].unique()
        origins = times[np.linspace(len(times) * (1 - SCORED), len(times) - 1, ORIGINS).astype(int)]
        both = ours(frame, origins, columns).merge(boosted(frame, origins, columns, step))
        both = both.merge(frame[["series", "at", "y"]])
        own, naive, peer = (
            np.sqrt(((both[it] - both.y) ** 2).mean()) for it in ("prediction", "naive", "lightgbm")
        )
        ratios.append(own / peer)
        covered = both.y.between(both.lower, both.upper).mean()
        row(f"`{name}`", *(f"{it:.4g}" for it in (own, naive, peer)), f"{own / peer:.2f}", f"{covered:.0%}")
    row("Geometric mean", "", "", "", f"{geometric_mean(ratios):.2f}", "")


def day_ahead():
    compare("A day ahead, from the past alone", given=False)


def with_columns():
    compare("A day ahead, with the weather and holidays known", given=True)


def memory():
    """Run it by itself, since it tells the largest of all commands that this process has started."""
    heading("10,000 hourly series, 48 hours ahead", "Peak memory", "CPU seconds")
    count, hours, random = 10_000, 400, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "many.csv").open("w") as file:
            for hour, at in enumerate(pd.date_range("2024-01-01", periods=hours, freq="h")):
                y = random.poisson(10 + 5 * np.sin(hour / 24 * 2 * np.pi), count)
                rows = pd.DataFrame({"at": str(at), "series": range(count), "y": y})
                rows.to_csv(file, index=False, header=hour == 0)
        _, seconds = learn_and_forecast(file.name, "--time", "at", "--by", "series", "--horizon", "48h")
    peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    row(f"{count * hours:,} rows", f"{peak:,.0f} MB", f"{seconds:.0f}")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_chosen(m4, day_ahead, with_columns, memory)
