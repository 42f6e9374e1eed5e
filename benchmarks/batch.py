"""The batch jobs' accuracy and speed, as the tables of docs/batch.md.

    STREAM_LEARN_DATA=FOLDER OMP_NUM_THREADS=1 python -m benchmarks.batch [TABLE...]

The tables are linear, nonlinear, laws, noise, real and scale. Times are CPU seconds, after imports.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.common import heading, row
from tests.offline import public
from tests.offline.fitting import fit, rows_of
from tests.offline.public import REAL

METHODS = ("ols", "gmdh", "rbf", "additive", "pursuit", "cascade", "boosting")
REPEATS = 5000
DRAWS, NOISE_DRAWS = 3, 20


def timed(spec, *batches):
    began = time.process_time()
    fitted = fit(spec, *batches)
    return fitted, time.process_time() - began


def linear(folder):
    heading("Set", "Digits", f"Digits, rows repeated {REPEATS:,} times")
    for name, problem, rows in public.nist(folder, "linear"):
        versions = (rows, rows[np.tile(np.arange(len(rows)), REPEATS)])
        found = (public.fit_linear(problem, each)[0] for each in versions)
        row(name, *(f"{public.digits(each, problem['params']):.1f}" for each in found))


def nonlinear(folder):
    digits = {}
    for name, problem, rows in public.nist(folder, "nonlinear"):
        for start in ("start1", "start2"):
            found = public.fit_nonlinear(problem, rows, start)["coefficients"]
            digits[f"{name}, {start}"] = public.digits(list(found.values()), problem["params"])
    worst = min(digits, key=digits.get)
    heading("Starts", "With 6 digits", "Median digits", "Fewest digits")
    reached, median = sum(each >= 6 for each in digits.values()), np.median(list(digits.values()))
    row(len(digits), reached, f"{median:.1f}", f"{digits[worst]:.1f} ({worst})")


def laws(_):
    """A law is recovered by a formula that is as simple, and errs by under 0.1% of its deviation."""
    heading("Law", "Found on the first draw", f"Recovered, of {DRAWS}", "Worst error", "Mean seconds")
    for law, ranges in public.LAWS.items():
        fresh = public.law_rows(law, ranges, seed=DRAWS, noise=0)
        fits, seconds = zip(
            *(timed("gmdh", public.law_rows(law, ranges, k)) for k in range(DRAWS)), strict=True
        )
        errors = np.array([public.rmse(fitted, fresh) / fresh.y.std() for fitted in fits])
        short = [public.as_simple_as(law, fitted) for fitted in fits]
        found, recovered = fits[0].summary()["short_formula"], (short & (errors < 0.001)).sum()
        row(f"`{law}`", f"`{found}`", recovered, f"{errors.max():.3%}", f"{np.mean(seconds):.1f}")


def noise(_):
    heading("Rows of pure noise", "Draws", "Given any term")
    for size in (100, 2000):
        draws = (np.random.default_rng(k).normal(size=(6, size)) for k in range(NOISE_DRAWS))
        fits = (fit("gmdh", rows_of(y, **dict(zip("abcde", x, strict=True)))) for y, *x in draws)
        row(size, NOISE_DRAWS, sum(bool(fitted.summary()["coefficients"]) for fitted in fits))


def real(folder):
    heading("Method", *REAL)
    splits = [public.held_out(folder, name) for name in REAL]
    errors, seconds = {}, {}
    for method in METHODS:
        fits, seconds[method] = zip(*(timed(method, train) for train, _ in splits), strict=True)
        errors[method] = np.array([public.rmse(f, test) for f, (_, test) in zip(fits, splits, strict=True)])
        row(f"`{method}`", *map("{:#.4g} ({:.1f} s)".format, errors[method], seconds[method]))
    row("`gmdh` error / plain greedy search's", *map("{:.2f}".format, errors["gmdh"] / list(REAL.values())))
    allowed = 10 * np.array(seconds["boosting"]) + 10
    row("`gmdh` time / (10 × `boosting` + 10 s)", *map("{:.2f}".format, seconds["gmdh"] / allowed))


def scale(_):
    heading("Columns", "`ols`", "`gmdh`")
    for width in (10, 100):
        names = [*"abcde", *(f"x{j}" for j in range(width - 5))]
        law = "10*sin(a*b/8) + 2*(c - 3)**2 + 3*d + e"
        batches = [public.law_rows(law, seed=k, noise=0.2, size=50_000, names=names) for k in range(20)]
        row(width, *(f"{timed(method, *batches)[1]:.1f} s" for method in ("ols", "gmdh")))


if __name__ == "__main__":
    for method in METHODS:
        fit(method, public.law_rows("a*b", size=50))
    for table in (linear, nonlinear, laws, noise, real, scale):
        if table.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            table(Path(os.environ["STREAM_LEARN_DATA"]))
