"""Seeded sensors, and runs in memory that take them as columns."""

from itertools import cycle

import numpy as np
import pandas as pd

from stream_learn.data.frames import from_frame
from stream_learn.pipeline.settings import Options
from stream_learn.pipeline.starting import create
from stream_learn.runs.run import Cursor

DAY = 288  # rows


def times(rows, a_day=DAY):
    """Seconds since 1970, from a Monday on."""
    return 1_704_067_200 + np.arange(rows) * (86_400 // a_day)


def plant(rows, seed=0, a_day=DAY):
    """A temperature with a daily cycle, a steady pressure, a speed that the current follows, and a mode."""
    random = np.random.default_rng(seed)
    noise = random.normal(size=(4, rows))
    return pd.DataFrame(
        {
            "at": times(rows, a_day),
            "temperature": 20 + 5 * np.sin(2 * np.pi * np.arange(rows) / a_day) + 0.5 * noise[0],
            "pressure": 50 + noise[1],
            "speed": 100 + 10 * noise[2],
            "current": 20 + 2 * noise[2] + 0.2 * noise[3],
            "mode": random.choice(["idle", "fill", "drain"], rows),
        }
    )


def batch_of(frame):
    return from_frame(frame.drop(columns="y"), frame["y"]) if "y" in frame else from_frame(frame)


def run_for(frame, **options):
    cursor = Cursor(source="memory", identity={}, repeatable=False, start={}, position={})
    return create.cold(batch_of(frame[:100]), Options.of(options), cursor)


def steps(run, frame, size=8192):
    return [run.engine.step(batch_of(frame[i : i + size])) for i in range(0, len(frame), size)]


def learnt(frame, size=8192, **options):
    run = run_for(frame, **options)
    steps(run, frame, size)
    return run


def whole_state(run):
    manifest, arrays = run.copy().snapshot()
    return manifest["state"], {name: (array.shape, array.tobytes()) for name, array in arrays.items()}


def in_pieces(frame, size, **options):
    """A run that takes batches of one row, of `size` and of more, and is stored and restored half-way."""
    run, start, sizes = run_for(frame, **options), 0, cycle([1, size, 8 * size])
    for end in (len(frame) // 2, len(frame)):
        run = run.copy() if start else run
        while start < end:
            stop = min(start + next(sizes), end)
            run.engine.step(batch_of(frame[start:stop]))
            start = stop
    return run
