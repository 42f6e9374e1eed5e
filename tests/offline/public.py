"""The public problems that both the tests and the benchmark fit."""

import json

import numpy as np
import pyarrow.csv

from tests.offline.fitting import by_python, fit, rows_of

# Each law, and its inputs that lie on (-1, 1) rather than (1, 5).
LAWS = {
    "a - 3.1*sqrt(b) + 4.3*c*cos(d)": "",
    "0.5*a*b**2": "",
    "8.314*a*b/c": "",
    "a*b*sin(c)": "",
    "a + b*c - 4.9*c**2": "",
    "a*b*c": "abcde",
    "a - 3.1*sqrt(b) + 4.3*c/cos(d)": "d",
}


def law_rows(law, centred="", seed=0, noise=0.01, size=2000, names="abcde"):
    random = np.random.default_rng(seed)
    columns = {name: random.uniform(*((-1, 1) if name in centred else (1, 5)), size) for name in names}
    y = by_python(law, **columns)
    return rows_of(y + noise * y.std() * random.normal(size=size), **columns)


def read(path):
    table = pyarrow.csv.read_csv(path)
    return {name: table[name].to_numpy() for name in table.column_names}


def digits(found, certified):
    """The correct significant digits of the worst value, up to the 15 that a double holds."""
    errors = np.abs(np.subtract(found, certified) / certified)
    return float(-np.log10(max(errors.max(), 1e-15)))


def nist(folder, kind):
    """Each problem's name, certificate and rows."""
    for name, problem in json.loads((folder / "nist" / kind / "certified.json").read_text()).items():
        yield name, problem, rows_of(**read(folder / "nist" / kind / problem["file"]))


def fit_linear(problem, rows):
    """The coefficients and their standard errors, in NIST's order."""
    summary = fit(f"ols:degree={problem['degree']},intercept={problem['intercept']}", rows).summary()
    found = [summary["intercept"]] * problem["intercept"] + list(summary["coefficients"].values())
    return found, list(summary["standard_errors"].values())


def fit_nonlinear(problem, rows, start, spec="curve"):
    first = dict(zip(problem["param_names"], problem[start], strict=True))
    return fit(spec, rows, formula=f"{problem['response']} = {problem['formula']}", start=first).summary()


def held_out(folder, name):
    """A stream's numeric columns, as rows to fit and every fifth row to test on."""
    streams = json.loads((folder / "streams" / "index.json").read_text())
    stream = next(each for each in streams if each["name"] == name)
    columns = read(folder / "streams" / stream["file"])
    y = columns.pop(stream["target"])
    rows = rows_of(y, **{name: cells for name, cells in columns.items() if name not in stream["categorical"]})
    fifth = np.arange(len(rows)) % 5 == 4
    return rows[np.flatnonzero(~fifth)], rows[np.flatnonzero(fifth)]


def rmse(fitted, rows):
    return float(np.sqrt(np.mean((fitted.predict(rows).values[:, 0] - rows.y) ** 2)))
