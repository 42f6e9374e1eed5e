"""The public problems that both the tests and the benchmark fit."""

import json
import re

import numpy as np
import pyarrow.csv

from tests.offline.fitting import by_python, fit, rows_of

# Real streams, and the held-out RMSE of a plain greedy GMDH with look-ahead and pruning: the bar for ours.
REAL = {"power_plant": 4.173, "concrete": 6.344, "kin8nm": 0.1332, "abalone": 2.056}
CENTRED = dict.fromkeys("abcde", (-1, 1))

# Each law, and the range of any input that does not lie on (1, 5).
LAWS = {
    "a - 3.1*sqrt(b) + 4.3*c*cos(d)": {},
    "0.5*a*b**2": {},
    "8.314*a*b/c": {},
    "a*b*sin(c)": {},
    "a + b*c - 4.9*c**2": {},
    "a*b*c": CENTRED,
    "a - 3.1*sqrt(b) + 4.3*c/cos(d)": {"d": (-1, 1)},
    "a*b*c/(d*e)": {},
    "sqrt(a/b) + exp(-c)*d**3/9": {},
    "a*b/(a + b)": {},
    "sin(a*b) + c": {},
    "a*b*c*d": CENTRED,
    "abs(a)*b + c*d*sin(e)": CENTRED,
    "sqrt(a**2 + b**2 + c**2)": {},
    "sin(a)*sin(b)*sin(c)": dict.fromkeys("abc", (-3, 3)),
    "a*exp(-3000/b)": {"b": (280, 400)},
    "0.023*a**0.8*b**0.33": {"a": (1e4, 1e5), "b": (0.7, 10)},
    "a*b/(4 + b) - 0.3*c": {"b": (0, 20)},
    "a*b + 10*sin(2*pi*c/24)": {"c": (0, 168)},
    "100*exp(-a/7)*sin(1.3*a)": {"a": (0, 15)},
    "a*cos(2.5*b) + 0.5*c**2": {},
    "10*sin(pi*a*b) + 20*(c - 0.5)**2 + 10*d + 5*e": dict.fromkeys("abcde", (0, 1)),
}


def as_simple_as(law, fitted):
    """Whether a fit has no more terms than the law, and no other function than the law's."""
    terms, summands = fitted.summary()["coefficients"], re.split(r" [+-] (?![^(]*\))", law)
    return len(terms) <= len(summands) and all(name in law for name in re.findall(r"\w+\(", " ".join(terms)))


def law_rows(law, ranges=None, seed=0, noise=0.01, size=2000, names="abcde"):
    random = np.random.default_rng(seed)
    columns = {name: random.uniform(*(ranges or {}).get(name, (1, 5)), size) for name in names}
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
