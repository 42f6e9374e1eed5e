"""Standardises numbers and labels as they come, and bounds what a far value can do. No value is stored.

A column has a mean, a deviation and a *radius*: the farthest that a value has strayed from the mean.

A value beyond `TOLERANCE` radii is *far*, and never moves these statistics. What it does depends on how
far values come:

- *Now and then*: it is clipped and its row teaches nothing, until the column has earned *trust*. Far labels
  earn it, and so do far features beside unusual labels. So rare real events soon teach in full.
- *In a burst*: nothing is learnt from it. A feature is missing, and predictions follow a leap of labels.
- *For good*: the column starts again, unless it is a feature that has only moved a little way. So it does
  if its values stay `NARROW` times too alike.
"""

import numpy as np

from stream_learn.base.arrays import LARGEST, Floats, Rec, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel

WINDOW = 32  # values are summed, and folded into the statistics this many at a time
ROUNDING = 1e-14  # of a constant: what 0.1 + 0.2 differs by is no variation

TOLERANCE = 5.0  # lower stops smaller glitches, and more of an honest heavy tail
MOST_TRUST = 200.0  # higher learns larger events, and larger recurring faults
TRUST_STEP = 4.0  # the most that a window multiplies trust by: higher believes a fault sooner too
TRUSTED = 2.0  # from here far values teach
UNUSUAL = 3.0  # deviations of a label, from which it speaks for a far feature
FADE = 0.99  # what a window leaves of trust. Nearer 1 believes rarer events
HABIT = 1.03  # what a window with a far value adds, so that one row in 75 being far outweighs `FADE`

BURST = 4  # the most far values in a window that are no burst. Higher lets more of a burst teach
MISFIT = 25.0  # for each window of a column's age, the values of a burst that make it start again...
SETTLED = 32  # ...up to this age. Higher sits out a longer burst, and follows a real change later
LEAP = 8.0  # what a far value counts for if it is near the one before: higher takes a new level sooner
NARROW = 30.0  # lower notices a smaller change of units, and takes more lulls for one
PATIENCE = 48  # narrow windows in a row, before an old column starts again

HEAVIEST = 1000.0  # a row counts for at most so many mean weights, or a tenth of all rows if that is more

SCALE = rec_dtype(  # without padding, which the digest would read
    average="f8",
    inverse="f8",  # of the deviation, or 0 while the column has never varied
    bound="f8",  # a value farther than this from the mean is far
    limit="f8",  # on a standardised value
    total="f8",  # of the window's distances from the mean
    squares="f8",
    low="f8",
    high="f8",
    room="i4",  # values that the window has yet to take
    length="i4",
    streak="i4",  # whether the latest value was far
    far="i4",  # how many of the window's were
    age="i4",  # windows in which the column has varied as usual
    narrow="i4",  # windows in a row in which it has hardly varied
    patience="i8",  # twice the longest such lull so far
    count="f8",  # of the values that are in the statistics; 0 for a level
    least="f8",
    most="f8",
    variance="f8",
    radius="f8",
    span="f8",  # of a usual window
    trust="f8",  # far values are clipped at this many bounds; 0 stands for 1
    evidence="f8",  # what the window is to multiply it by
    misfit="f8",  # far values beyond those of no burst
    last_far="f8",
    generation="i8",  # for a key's own slot, that of the key which last learnt in it
)

TOTALS = rec_dtype(
    rows="i8",
    weight="f8",  # of all rows but the heaviest, which would swamp the mean if it came first
    heaviest="f8",
    clipped="i8",
    classes="i8",
    last="f8",  # the latest label that was not far
    leap="f8",  # how far the labels now lie from it, if they have leapt
    negative="i8",  # whether any label has been
)


@inlined
def _open_window(scale: Rec) -> None:
    """Early on the windows are short, and the radius is hardly relied on."""
    scale.inverse = 1.0 / np.sqrt(scale.variance) if scale.variance > 0 else 0.0
    doubt = 1.0 + 400.0 / (scale.count * scale.count) if scale.age < 4 else 1.0
    scale.bound = scale.radius * TOLERANCE * doubt
    scale.limit = np.sqrt(scale.count) + 1.0  # as far out as a value can lie in a sample that includes it
    scale.total = scale.squares = 0.0
    scale.low, scale.high = np.inf, -np.inf
    scale.far = 0
    scale.evidence = 1.0
    scale.room = scale.length = WINDOW if scale.count >= WINDOW else 1


@inlined
def _start(scale: Rec, value: float) -> None:
    scale.count = 1.0
    scale.average = value
    scale.variance = 0.0
    scale.radius = 0.0
    scale.span = 0.0
    scale.trust = 1.0
    scale.misfit = 0.0
    scale.age = 0
    scale.narrow = 0
    scale.least = scale.most = value
    _open_window(scale)


@inlined
def _stays_narrow(scale: Rec, span: float) -> bool:
    """Judge a full window that has varied. A lull that recurs, such as every night, is waited out."""
    if span * NARROW < scale.span:
        scale.narrow += 1
        changed = scale.narrow >= max(scale.patience, min(scale.age, PATIENCE))
        scale.patience = 2 * scale.narrow if changed else scale.patience
        return bool(changed)
    scale.patience = max(scale.patience, 2 * scale.narrow)
    scale.narrow = 0
    scale.age = min(scale.age + 1, PATIENCE)
    scale.span *= (span / scale.span) ** (1.0 / (scale.age + 1))
    return False


@kernel
def _close_window(scale: Rec) -> bool:
    """Fold the window into the statistics. Return whether the column must start again."""
    held = scale.length - scale.room - scale.far
    span = scale.high - scale.low
    burst = scale.far > BURST
    if held and not burst:
        shift = scale.total / held
        share = held / (scale.count + held)
        variance = max(scale.squares / held - shift * shift, 0.0)
        scale.radius = max(scale.radius, scale.high - scale.average, scale.average - scale.low)
        scale.least, scale.most = min(scale.least, scale.low), max(scale.most, scale.high)
        scale.variance = (1 - share) * (scale.variance + share * shift * shift) + share * variance
        scale.average += share * shift
        scale.count += held
    if scale.length < WINDOW or scale.span == 0:
        scale.span = scale.radius
    elif span > 0 and not burst:
        scale.misfit = max(0.75 * scale.misfit - BURST, 0.0)
        if _stays_narrow(scale, span):
            return True
    growth = scale.evidence * HABIT if scale.far and not burst else 1.0
    scale.trust = min(max(scale.trust * growth * FADE, 1.0), MOST_TRUST)
    _open_window(scale)
    return False


@inlined
def _within(value: float, limit: float) -> float:
    """`min` and `max` would take care over NaN, which costs three times as much."""
    value = value if value < limit else limit
    return value if value > -limit else -limit


@inlined
def _add(scale: Rec, value: float, distance: float) -> None:
    scale.total += distance
    scale.squares += distance * distance
    scale.low = scale.low if scale.low < value else value
    scale.high = scale.high if scale.high > value else value
    scale.room -= 1
    scale.streak = 0


@inlined
def _in_burst(scale: Rec) -> bool:
    return bool(scale.far >= BURST or scale.misfit > 2 * LEAP + BURST)


@inlined
def _follows_on(scale: Rec, value: float) -> bool:
    """Whether the value before this one was far, and lay near it."""
    return bool(scale.streak and abs(value - scale.last_far) < 3 * scale.span)


@kernel
def _take(scale: Rec, value: float, evidence: float, label: bool, row: Rec) -> tuple[float, float, bool]:
    """Return the value as it may be used, that standardised, and whether the column has started again.

    If the row has a label, the value is then taken in; a far one adds `evidence` to the column's trust.
    """
    trust = max(scale.trust, 1.0)
    distance = value - scale.average
    if scale.bound == 0 and abs(distance) <= ROUNDING * abs(scale.average):
        value = scale.average
        distance = 0.0
    far = abs(distance) > scale.bound > 0
    usable = value
    if far and _in_burst(scale):
        usable = scale.average
        row.clipped = True
        row.counted *= not label
    elif far:
        usable = scale.average + _within(distance, scale.bound * trust)
        row.clipped |= abs(distance) > scale.bound * trust
        absurd = label and abs(distance) > scale.bound * MOST_TRUST
        row.counted *= trust >= TRUSTED and not absurd
        evidence = evidence if abs(distance) * TRUST_STEP > scale.bound * trust and not absurd else 1.0
    standardised = _within((usable - scale.average) * scale.inverse, scale.limit * trust)
    if row.given == 0:
        return usable, standardised, False

    stuck = label and value == scale.last_far  # which is a fault, and no new level
    leaps = far and _follows_on(scale, value) and not stuck
    if far:
        scale.misfit += LEAP if leaps else 1.0
        scale.evidence = max(scale.evidence, evidence)
        scale.last_far = value
        scale.streak = 1
        scale.far += 1
        scale.room -= 1
    else:
        _add(scale, value, distance)
    first = scale.count == 0
    changed = scale.misfit > MISFIT * min(scale.age + 1, SETTLED)
    if changed and not label and leaps and abs(distance) < NARROW * scale.radius:
        scale.radius = abs(distance)
        scale.misfit = 0.0
        changed = False
        _open_window(scale)
    if not (first or changed) and (scale.room <= 0 or (scale.bound == 0 and distance != 0)):
        changed = _close_window(scale)
    if first or changed:
        _start(scale, value)
    return (value, 0.0, True) if changed else (usable, standardised, False)


@inlined
def _take_label(labels: Rec, total: Rec, row: Rec) -> None:
    distance = row.y - labels.average
    leap = 0.0
    far = abs(distance) > labels.bound > 0
    if row.restarts:  # the labels are in other units from now on
        _start(labels, row.y)
        far = False
    elif labels.room > 1 and abs(distance) <= labels.bound:  # nearly always
        _add(labels, row.y, distance)
    else:
        leap = row.y - total.last if far and _follows_on(labels, row.y) else 0.0
        row.target, _, row.restarts = _take(labels, row.y, TRUST_STEP, True, row)
    row.counted *= row.leap == 0
    total.last = total.last if far else row.y
    total.leap = 0.0 if row.restarts else leap


@inlined
def _evidence(row: Rec, labels: Rec, classes: Floats, classify: bool) -> float:
    """How much the row's label speaks for a far feature. A class is unusual if it is rare."""
    if row.given == 0:
        return 1.0
    if classify:
        squared = (classes.sum() - classes[int(row.y)]) / (classes[int(row.y)] + 1)
    else:
        squared = (_within(row.y, LARGEST) - labels.average) ** 2 / (labels.variance + 1e-300)
    return min(max(squared / UNUSUAL**2, 1.0), TRUST_STEP)


@inlined
def _take_over(entry: Rec, scale: Rec, row: Rec) -> None:
    """What an earlier key learnt in this slot is not used, and is wiped by the first row that has a label."""
    if row.given > 0:
        scale.generation = row.generation
        entry.renewed = True
        row.renews = True
    else:
        entry.value = 0.0


@inlined
def _weigh(row: Rec, total: Rec) -> None:
    total.rows += 1
    if total.rows > 2:
        mean = total.weight / (total.rows - 2)
    else:
        mean = total.heaviest if total.rows == 2 else row.given
    capped = min(row.given, mean * max(HEAVIEST, 0.1 * total.rows))
    total.weight += min(capped, total.heaviest)
    total.heaviest = max(capped, total.heaviest)
    row.counted *= capped
    row.weight = row.counted / mean


@kernel
def scale_rows(
    scales: RecArray,
    uses: Floats,
    totals: RecArray,
    classes: Floats,
    classify: bool,
    rows: RecArray,
    entries: RecArray,
) -> int:
    """Standardise each row by what came before it, then take it in if it has a label.

    The labels' scale is kept in the intercept's slot. It stops after a row that `restarts`, and returns how
    many rows that makes. Otherwise it returns 0.
    """
    labels = scales[0]
    total = totals[0]
    for number, row in enumerate(rows):
        x = entries[row.start : row.stop]
        learning = row.given > 0
        row.counted = learning
        row.weight = 0.0
        row.clipped = row.renews = False
        opens = False
        for i in range(len(x)):
            entry = x[i]
            uses[entry.slot] += learning
            if entry.to_shared:
                shared = x[i - entry.to_shared]
                entry.raw, entry.value, entry.renewed = shared.raw, shared.value, shared.renewed
                opens |= uses[entry.slot] == 1
                if row.generation and scales[entry.slot].generation < row.generation:
                    _take_over(entry, scales[entry.slot], row)
                if row.new_unit:
                    entry.value, entry.renewed, opens = 0.0, True, True
            elif entry.level:
                entry.value = 1.0
            else:
                scale = scales[entry.slot]
                raw = _within(entry.raw, LARGEST)
                distance = raw - scale.average
                if learning and scale.room > 1 and abs(distance) <= scale.bound:  # nearly always
                    entry.value = _within(distance * scale.inverse, scale.limit)
                    entry.renewed = False
                    _add(scale, raw, distance)
                else:
                    evidence = (
                        _evidence(row, labels, classes, classify) if abs(distance) > scale.bound else 1.0
                    )
                    entry.raw, entry.value, entry.renewed = _take(scale, raw, evidence, False, row)
                    row.renews |= entry.renewed
        row.centre = labels.average + total.leap
        row.scale = np.sqrt(labels.variance)
        row.classes = total.classes
        row.target = row.y
        row.radius = labels.radius * max(labels.trust, 1.0)
        row.leap = total.leap
        row.nonnegative = not (classify or total.negative)
        if not learning:
            continue

        if classify:
            total.classes = max(total.classes, int(row.y) + 1)
            classes[int(row.y)] += 1
        else:
            total.classes = 1
            row.y = _within(row.y, LARGEST)
            total.negative |= row.y < 0
            _take_label(labels, total, row)
        _weigh(row, total)
        row.weight *= classify or (row.classes > 0 and not row.restarts)
        total.clipped += row.clipped or row.restarts or (row.renews and not row.generation)
        row.renews |= opens
        if row.restarts:
            return number + 1
    return 0
