"""The batch jobs' accuracy and speed, as the tables of docs/batch.md.

    STREAM_LEARN_DATA=FOLDER OMP_NUM_THREADS=1 python -m benchmarks.batch [linear nonlinear laws real scale]

Times are CPU seconds, after imports.
"""

import os
import sys
import time
from pathlib import Path

import numpy as np

from tests.offline import public
from tests.offline.fitting import fit, rows_of

REAL = ("power_plant", "concrete", "kin8nm", "abalone")
METHODS = ("ols", "gmdh", "rbf", "additive", "pursuit", "cascade", "boosting")
REPEATS = 5000


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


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
    heading("Law", "Found", "Error on new rows", "Seconds")
    for law, centred in public.LAWS.items():
        fitted, seconds = timed("gmdh", public.law_rows(law, centred))
        fresh = public.law_rows(law, centred, seed=1, noise=0)
        error = public.rmse(fitted, fresh) / fresh.y.std()
        row(f"`{law}`", f"`{fitted.summary()['short_formula']}`", f"{error:.3%}", f"{seconds:.1f}")
    noise = rows_of(np.random.default_rng(1).normal(size=2000), **public.law_rows("a").numbers)
    fitted, seconds = timed("gmdh", noise)
    row("pure noise", f"`{fitted.summary()['short_formula']}`", "", f"{seconds:.1f}")


def real(folder):
    heading("Method", *REAL)
    splits = [public.held_out(folder, name) for name in REAL]
    for method in METHODS:
        results = ((*timed(method, train), test) for train, test in splits)
        row(
            f"`{method}`", *(f"{public.rmse(f, test):#.4g} ({seconds:.1f} s)" for f, seconds, test in results)
        )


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
    for table in (linear, nonlinear, laws, real, scale):
        if table.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            table(Path(os.environ["STREAM_LEARN_DATA"]))
