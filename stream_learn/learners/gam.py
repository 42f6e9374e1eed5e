"""A generalised additive model with pairs, in closed form: it keeps sums, and solves them now and then.

    score = Σ f(column) + Σ f(column, column) + Σ w x

Each f is a weighted sum of basis functions (`basis.py`). Their normal equations (`sums.py`) are solved
(`solving.py`) whenever the rows have grown by 10 to 30%. Whenever they have doubled, the knots and the
pairs are chosen again (`choosing.py`), and the sums are carried over (`moving.py`). They forget as the trees
do. The files named here are in `parts/additive`.

The w take the steps of `lms.py` on what is left. In the steady lane, only slots without a basis function have
one: rare levels, words and the keys' own slots. In the others all do, and follow drift between two solutions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Rec, RecArray, rec_dtype
from stream_learn.base.errors import InputError
from stream_learn.base.kernel import bound, inlined, kernel
from stream_learn.base.lanes import Packed, aligned, packed
from stream_learn.encoding.encoded import INTERCEPT
from stream_learn.learners.parts.additive import algebra, choosing, moving, reading, solving
from stream_learn.learners.parts.additive import basis as functions
from stream_learn.learners.parts.additive import sums as summing
from stream_learn.learners.parts.additive.basis import CATEGORY, NUMBER, Basis
from stream_learn.learners.parts.additive.sums import Sums
from stream_learn.learners.parts.boosting import turnover
from stream_learn.learners.parts.classes import in_use, softmax, taught
from stream_learn.learners.parts.descent import Lane, Rule, dot, renew, step
from stream_learn.learners.parts.learner import ColumnCurve, Dimensions, Kernel, Learner

LANES = {
    "steady": Lane(start=0.1, numbers=0.0, levels=0.0, intercept=0.0),
    "drifting slowly": Lane(start=0.1, numbers=1e-8, levels=1e-6, intercept=1e-6),
    "drifting": Lane(start=0.3, numbers=1e-6, levels=1e-4, intercept=1e-3),
    "drifting fast": Lane(start=0.3, numbers=1e-5, levels=1e-3, intercept=0.1),
}
STEADY = 0

FIRST, SOONEST = 16, 128  # rows before the first basis, and between two solutions once there are so many
LEAST_GROWTH, MOST_GROWTH = 0.1, 0.3  # of the rows, between two solutions. Lower is fresher, and slower
FIRST_FUNCTIONS = 200  # each row allows one more. Higher finds pairs sooner, and slows short runs
MOVING = 0.45  # the share of the rows that are newer than the basis, from which it is chosen again
TUNING = 0.2  # the same for the penalties. Tuning them doubles the cost of a solution
KEPT = 0.6  # of the sums, when the basis changes. Lower is rid of coarse knots sooner, and of their rows
FLOOR = 0.2  # under the log loss's curvature, times the squared error. Higher is safer, and slower
SUMS_FLOOR = 0.03  # the same in the sums, where it holds a rare class back
OUTLYING = 16.0  # the most noises that a squared error counts for, so no single row makes the sums forget
SCREENED = (
    32_768  # rows after each new basis that are searched for pairs. More find weaker ones, and cost time
)
TIMID = 1.3  # the most curvature that is kept, over the squared errors. Lower forgets good rows too
REACH = 2.0  # radii of the labels, within which the curves' sum is kept

SCHEDULE = rec_dtype(
    age="i8",  # the rows that the sums remember
    calm="i8",  # rows since the sums last forgot, or a number came or started again. It paces the solutions
    unsolved="i8",  # rows since the last solution
    unmoved="i8",  # since the basis was chosen
    untuned="i8",  # and between the last tuning of the penalties and the last solution
    due="i8",  # what `unsolved` will be at the next solution
    units="i8",  # that have been taught
    noise="f8",  # the errors' variance, as the last solution took it to be
    squares="f8",  # since then, its weighted sum
    curvatures="f8",
    surprise="f8",  # the squared errors of classes, as the sums remember them
)


class GamFit(NamedTuple):
    solution: Floats  # [function, unit]
    weights: Packed  # [slot, unit]
    gains: Packed
    clock: RecArray
    schedule: RecArray
    class_rows: Floats  # [unit]
    scores: Floats  # scratch, [unit]: the solution's
    errors: Floats  # and the steady lane's
    forecasts: Packed  # scratch, [class]
    each_forecast: Floats  # the same, as [class, lane]


class Gam(Learner, frozen=True, kw_only=True):
    has_textbook_rule = False
    training_only = ("gains", "clock", "schedule", "class_rows", *Sums._fields)

    def describe_lanes(self, dims: Dimensions) -> list[str]:
        return list(LANES)

    def init(self, dims: Dimensions) -> Arrays:
        if self.raw or self.l2:
            raise InputError(
                "gam has no textbook rule and finds its own penalty, so it takes neither raw nor l2."
            )
        weights = np.zeros((dims.slots, dims.units, len(LANES)))
        return {
            **functions.init(dims.slots),
            **summing.init(dims.slots, dims.units),
            "solution": np.zeros((summing.room(dims.slots), dims.units)),
            "weights": weights,
            "gains": weights + [lane.start for lane in LANES.values()],
            "clock": np.zeros(1, turnover.CLOCK),
            "schedule": np.zeros(1, SCHEDULE),
            "class_rows": np.zeros(dims.units),
        }

    def bind(self, state: Arrays, dims: Dimensions) -> Kernel:
        basis, sums = functions.bind(state), summing.bind(state)
        forecasts = np.zeros((max(dims.classes, 1), len(LANES)))
        fit = GamFit(
            state["solution"],
            packed(state["weights"]),
            packed(state["gains"]),
            state["clock"].view(turnover.CLOCK),
            state["schedule"].view(SCHEDULE),
            state["class_rows"],
            np.zeros(dims.units),
            np.zeros(dims.units),
            packed(forecasts),
            forecasts,
        )
        rule = Rule(packed(aligned(np.array(list(LANES.values())).T)), True, True, 0.0)
        advance = bound(_advance, basis, sums, fit, rule, bool(dims.classes))

        def run(rows: RecArray, entries: RecArray, out: Packed) -> None:
            if not len(rows):
                _warm_up(sums)
            done = advance(rows, entries, out)
            while done:
                _refit(state, basis, sums, fit, dims, float(rows["centre"][done - 1]))
                rows, out = rows[done:], out[done:]
                done = advance(rows, entries, out)

        return run

    def weights(self, state: Arrays) -> None:
        return None

    def variances(
        self, state: Arrays, dims: Dimensions, columns: Floats, deviations: Floats
    ) -> list[dict[float, float]]:
        return [reading.variances(state, lane, columns) for lane in range(len(LANES))]

    def curves(self, state: Arrays, dims: Dimensions) -> list[ColumnCurve]:
        return reading.curves(state, dims.names)


def _warm_up(sums: Sums) -> None:
    """Call the kernels of `_refit` to no effect, so that they are compiled with the others."""
    nothing = np.zeros(0)
    summing.fade(sums._replace(products=nothing, moments=np.zeros((0, 1))), 1.0)
    functions.tabulate(NUMBER, nothing, nothing, np.zeros((0, 0)))
    algebra.warm_up()


def _refit(state: Arrays, basis: Basis, sums: Sums, fit: GamFit, dims: Dimensions, centre: float) -> None:
    schedule, shape = fit.schedule[0], basis.shape[0]
    schedule.noise = noise = schedule.squares / schedule.curvatures
    if not shape.functions:
        shape.origin = 0.0 if dims.classes else centre
    if schedule.unmoved >= MOVING * schedule.calm:
        _choose_basis(state, basis, sums, schedule, dims.names, noise)
        schedule.unmoved = 0
    fit.solution[...] = 0.0
    schedule.untuned += schedule.unsolved
    tunes = schedule.untuned >= TUNING * schedule.calm
    solution = solving.solve(basis, sums, noise, schedule.units, tunes=tunes)
    fit.solution[: len(solution), : schedule.units] = solution
    schedule.untuned *= not tunes
    schedule.due = _interval(int(schedule.calm), int(shape.functions))
    schedule.unsolved = schedule.squares = schedule.curvatures = 0
    # A model that is right errs by as much as its curvature says. Any more of that is from rows that were
    # scored too timidly, and would hold a rare class near its first guess.
    borne_out = TIMID * (schedule.surprise + 1.0)
    if dims.classes and sums.products[0] > borne_out:
        summing.fade(sums, borne_out / sums.products[0])


def _interval(rows: int, size: int) -> int:
    """Rows until the next solution. Within its bounds, that makes solving cost about as much as they do."""
    affordable = min(max(1000 + size * size / 200, LEAST_GROWTH * rows), MOST_GROWTH * rows)
    return max(int(affordable), min(rows, SOONEST))


def _choose_basis(
    state: Arrays, basis: Basis, sums: Sums, schedule: Rec, names: Sequence[str], noise: float
) -> None:
    """A slot's own weight stands still while it has a function. It gives way to a curve."""
    had_function = basis.places["column"] > 0
    size = min(FIRST_FUNCTIONS + schedule.age, summing.room(int(np.count_nonzero(sums.seen["rows"]))))
    moving.move(basis, sums, choosing.choose(basis, sums, names, size, noise))
    summing.fade(sums, KEPT)
    sums.seen["rows"] *= KEPT
    schedule.surprise *= KEPT
    has_function = basis.places["column"] > 0
    had_function[INTERCEPT] = has_function[INTERCEPT] = False  # the trend's is no function of that slot
    weights, gains = state["weights"][:, : schedule.units], state["gains"][:, : schedule.units]
    kinds, new = basis.columns["kind"][basis.places["column"] - 1], has_function & ~had_function
    weights[new & (kinds != CATEGORY)] = 0.0
    if np.any(new & (kinds == NUMBER)):
        schedule.calm = min(schedule.calm, 2 * SOONEST)
    gains[new] = 0.0
    gains[had_function & ~has_function] = [lane.start for lane in LANES.values()]
    if schedule.age == FIRST:
        weights[INTERCEPT] = gains[INTERCEPT] = 0.0


@inlined
def _forecast(basis: Basis, fit: GamFit, count: int, x: RecArray, row: Rec, classify: bool) -> None:
    for k in range(len(fit.scores)):
        fit.scores[k] = 0.0
        fit.forecasts[k] = 0.0
    for k in range(in_use(row)):
        score = 0.0
        for i in range(count):
            score += fit.solution[basis.functions[i], k] * basis.values[i]
        fit.scores[k] = score
        fit.forecasts[k] = dot(fit.weights[:, k], x) + score * classify
    if classify:
        softmax(fit.forecasts, row, 1.0)
        return
    centre = row.centre - row.leap
    level = basis.shape[0].origin + fit.scores[0] - centre if count else 0.0
    kept = min(max(level, -REACH * row.radius), REACH * row.radius)
    fit.errors[0] = kept - level
    fit.forecasts[0] += row.centre + kept


@inlined
def _teach(fit: GamFit, rule: Rule, x: RecArray, row: Rec, units: int, classify: bool) -> float:
    """Step the slots' weights, fill in the steady lane's `errors`, and return the curvature for all units."""
    clock, schedule = fit.clock[0], fit.schedule[0]
    curvature = 1e-6
    surprise = 0.0
    for k in range(units):
        label = 1.0 * (k == row.y) if classify else row.target
        error = label - fit.forecasts[k]
        bend = error * 0.0 + 1.0
        steady = fit.each_forecast[k, STEADY]
        missed = label - steady
        clock.error += row.weight * min(missed * missed, OUTLYING * schedule.noise + (0.1 * row.scale) ** 2)
        if classify:
            bend = np.maximum(fit.forecasts[k] * (1.0 - fit.forecasts[k]), FLOOR * error * error)
            curvature = max(curvature, steady * (1.0 - steady), SUMS_FLOOR * missed * missed)
            surprise = max(surprise, missed * missed)
            fit.errors[k] = row.weight * missed
            clock.constant += row.weight * (label - fit.class_rows[k] / clock.rows) ** 2
            fit.class_rows[k] += row.weight * label
        else:
            curvature = 1.0
            fit.errors[k] = row.weight * (fit.errors[k] + missed)
            clock.constant += row.weight * (label - row.centre) ** 2
            schedule.squares += (row.weight * missed) ** 2
        step(fit.weights[:, k], fit.gains[:, k], x, row.weight * error, row.weight * bend, rule)
    schedule.units = max(schedule.units, units)
    schedule.surprise += row.weight * surprise
    schedule.squares += row.weight**2 * curvature * classify
    schedule.curvatures += row.weight * curvature
    return row.weight * curvature


@kernel
def _void(basis: Basis, sums: Sums, schedule: Rec, x: RecArray) -> None:
    """A number that has started again is missing until the next solution, which gives it new knots."""
    for entry in x:
        seen = sums.seen[entry.slot]
        if entry.renewed and seen.sample:
            sums.sampled[seen.sample - 1] = 0
            basis.places[entry.slot].column = 0
            schedule.calm = schedule.unmoved = schedule.due = SOONEST
            schedule.unsolved = 0


@kernel
def _forget(sums: Sums, schedule: Rec, memory: float) -> None:
    """Once the memory has fallen well short of the age, most of what the sums hold is void."""
    if memory > 0.75 * schedule.age:
        return
    kept = (memory / schedule.age) ** 2
    summing.fade(sums, kept)
    schedule.surprise *= kept
    schedule.age = int(memory)
    schedule.calm = min(schedule.calm, schedule.age)
    schedule.due = min(schedule.due, schedule.unsolved + max(int(LEAST_GROWTH * memory), SOONEST))


@kernel
def _advance(
    basis: Basis,
    sums: Sums,
    fit: GamFit,
    rule: Rule,
    classify: bool,
    rows: RecArray,
    entries: RecArray,
    out: Packed,
) -> int:
    """Stop when a solution is due, and return how many rows are done. Return 0 after the last row."""
    clock, schedule = fit.clock[0], fit.schedule[0]
    for i, row in enumerate(rows):
        x = entries[row.start : row.stop]
        renew(fit.weights, fit.gains, x, row, rule)
        if row.renews:
            _void(basis, sums, schedule, x)
        count = functions.expand(basis, x, row.day)
        _forecast(basis, fit, count, x, row, classify)
        for k in range(max(row.classes, 2) if classify else 1):
            out[i, k] = fit.forecasts[k] * 1.0
        if row.weight == 0:
            continue

        clock.rows += 1
        schedule.age += 1
        schedule.calm += 1
        schedule.unsolved += 1
        schedule.unmoved += 1
        errors = fit.errors[: taught(row) if classify else 1]
        curvature = _teach(fit, rule, x, row, len(errors), classify)
        summing.observe(sums, x, schedule.age)
        if row.day:
            summing.observe_date(sums.trend[0], row.day, 1.0 * (row.y == 0) if classify else row.target)
        summing.add(sums, basis, count, fit.scores, errors, curvature)
        if schedule.unmoved < SCREENED:
            summing.screen(sums, basis, errors, curvature)
        if clock.rows % turnover.BLOCK == 0:
            turnover.remember(clock)
            _forget(sums, schedule, turnover.memory(clock))
        if schedule.unsolved >= max(schedule.due, FIRST):
            return i + 1
    return 0
