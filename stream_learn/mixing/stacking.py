"""The steady half of the mixer: the shares that would have had the least squared error over a long past.

This is stacking (Breiman 1996), on top of a first answer. With `d` the forecasts less that answer:

    mix = first + s·d,  where s ≥ 0 and Σs ≤ 1 minimise Σ (y - first - s·d)²

That needs only the sums of `d dᵀ` and of `d (y - first)`. Squared error, which for classes is the Brier
score, keeps the mix unbiased where large labels are rare. There is no step size for late labels to swing.

Most of the past is dropped at a lasting change (`change.py`).

A stored mix has less to go by, since it judges only a few stale copies. So it differs in three ways:

- Its first answer is fixed, and it pays `pull (Σs)²` for leaving that. Errors that lean one way for a whole
  block are no independent evidence, so the pull grows with them.
- A lane pays for its *jitter*: the error that it adds to a steadier lane's even while it sees every label.
  The copies may all have missed its wild moments.
- A class's squared error is divided by its variance. That is near the log loss, and tells more of a rare one.
"""

import numpy as np

from stream_learn.base.arrays import Floats, Rec, RecArray
from stream_learn.base.kernel import inlined, kernel
from stream_learn.base.lanes import Packed
from stream_learn.mixing import change
from stream_learn.mixing.tracking import HUGE

MEMORY = 0.5  # of the rows so far. Longer is steadier, and slower to drop a forecaster that has gone bad
LONGEST_MEMORY = 100_000.0  # rows
BLOCK = 256  # rows between two solutions, once there have been eight times as many
SURGE = 8.0  # the most blocks that one counts for. Lower forgets a burst sooner, and slights rare events
CALM = 10.0  # errors that stay this many times below the usual begin a new era. Lower forgets one sooner
CAUTION = 200.0  # rows on which the first answer counts as right. Higher overfits less, and departs later
LEAST_PULL = 60.0  # rows of noise. Higher heeds luck less, and evidence too
SUREST = 1e-3  # is added to a probability's variance. Lower tells rarer classes apart, and heeds flukes
KEPT = 0.25  # of the past, at a lasting change. Lower follows it sooner, and loses more to a false alarm

# A state is [line, forecaster]: these lines, then the long past's `d dᵀ`, then the block's.
SHARES, _SCRATCH, _PRODUCTS, _BLOCK_PRODUCTS, _SQUARES = range(5)

# The fields of `counters`.
COUNTERS = (
    "rows",  # in the closed blocks
    "filled",  # rows in the open block
    "errors",  # the first answer's sum of squared errors in the open block
    "usual",  # a block's usual mean squared error
    "calm",  # rows since a block's error was last near the usual
    "patience",  # calm rows that begin a new era
    "noise",  # the best forecaster's mean squared error of late
    "leaning",  # the strength of the pull. A fresh mix has none
    "total",  # the mix's sum of errors in the open block
    "bias",  # the part of its past squared errors that the blocks' means account for
    *change.COUNTERS,
)


def init(forecasters: int) -> Floats:
    return np.zeros((_SQUARES + 2 * forecasters, forecasters))


def jitter_of(state: Floats, counters: Rec) -> Floats:
    """By how much each forecaster's squared error has exceeded an earlier one's, as a share of the noise."""
    errors = state[_SQUARES : _SQUARES + state.shape[1]].diagonal() - 2 * state[_PRODUCTS]
    noise = counters.noise * min(MEMORY * counters.rows, LONGEST_MEMORY)
    return (errors - np.minimum.accumulate(errors)) / noise if noise > 0 else np.zeros(len(errors))


@inlined
def stack(
    lines: Packed,
    flat: Floats,
    jitter: Floats,
    counters: Rec,
    classify: bool,
    rows: RecArray,
    forecasts: Packed,
    out: Floats,
) -> None:
    """Replace each first answer in `out` by the mix, then learn from the row. `flat` is `lines`, unpacked."""
    size = flat.shape[1]
    for i, row in enumerate(rows):
        if np.isnan(out[i, 0]) or (classify and row.classes < 2):
            continue
        learning = row.weight > 0 and abs(out[i, 0]) < HUGE / 2
        total = 0.0
        missed = 0.0
        outputs = row.classes if classify else 1
        for k in range(outputs):
            first = out[i, k]
            d = np.fmin(np.fmax(forecasts[i, k], 0.0 if classify else -HUGE), HUGE) - first
            out[i, k] = first + (lines[SHARES] * d).sum()
            total += out[i, k]
            if learning and (k == 0 or row.classes > 2):  # two classes have the same error
                error = (1.0 * (k == row.y) if classify else row.target) - first
                miss = error + first - out[i, k]
                missed += row.weight * miss * miss
                weight = row.weight
                if counters.leaning:
                    variance = abs(out[i, k] * (1.0 - out[i, k])) + SUREST if classify else 1.0
                    weight /= variance
                    counters.total += row.weight * miss * (k == 0) / np.sqrt(variance)
                lines[_SCRATCH] = d * weight
                lines[_BLOCK_PRODUCTS] += lines[_SCRATCH] * error
                counters.errors += weight * error * error
                for j in range(size):
                    lines[_SQUARES + size + j] += d * flat[_SCRATCH, j]
        if classify:
            for k in range(row.classes):
                out[i, k] = max(out[i, k], 0.0) / total
        if learning:
            counters.filled += 1
            changed = change.has_come(counters, missed, classify)
            if changed:
                change.end_run(counters)
            if changed or counters.filled >= min(max(counters.rows / 8, 4.0), BLOCK):
                _close_block(flat, jitter, counters, classify, changed)


@inlined
def _weigh(error: float, counters: Rec) -> tuple[float, float]:
    """What a block of this mean squared error counts for, and what the past does from now on.

    Neither a burst nor a past era of large errors may outweigh all that follows. Rare events look like both,
    but recur: each calm that ends doubles the patience.
    """
    usual = counters.usual
    calm = error * CALM < counters.usual
    counters.usual += (min(error, 32 * usual) - usual) / 32 if usual > 0 else error
    if not calm:
        counters.patience = max(counters.patience, 2 * counters.calm)
    counters.calm = counters.calm + counters.filled if calm else 0.0
    if counters.calm >= max(counters.patience, min(counters.rows / 4, 6 * BLOCK)) and calm:
        counters.usual = max(error, usual * 1e-4)
        counters.patience = 2 * counters.calm
        return 1.0, counters.usual / usual
    if error > SURGE * usual > 0:
        return SURGE * usual / error, 1.0
    return 1.0, 1.0


@kernel
def _close_block(state: Floats, jitter: Floats, counters: Rec, classify: bool, changed: bool) -> None:
    size = state.shape[1]
    filled = counters.filled
    past, block = state[_SQUARES : _SQUARES + size], state[_SQUARES + size :]
    gain = 0.0  # of the block's best forecaster
    for j in range(size):
        gain = max(gain, 2 * state[_BLOCK_PRODUCTS, j] - block[j, j])
    error = max(counters.errors - gain, 0.0) / filled
    weight, kept = (1.0, 1.0) if classify else _weigh(error, counters)  # a probability's error is bounded
    counters.noise += (weight * error - counters.noise) * filled / (min(counters.rows, 16 * BLOCK) + filled)
    counters.rows += filled
    memory = min(MEMORY * counters.rows, LONGEST_MEMORY)
    counters.noise *= kept
    kept *= memory / (memory + filled) * (KEPT if changed else 1.0)
    counters.bias = kept * counters.bias + weight * counters.total**2 / filled
    for j in range(size):
        state[_PRODUCTS, j] = kept * state[_PRODUCTS, j] + weight * state[_BLOCK_PRODUCTS, j]
        state[_BLOCK_PRODUCTS, j] = 0.0
        for k in range(size):
            past[j, k] = kept * past[j, k] + weight * block[j, k]
    counters.filled = counters.errors = counters.total = 0.0
    shrink = 1.0 if counters.leaning else memory / (memory + CAUTION)
    pull = counters.leaning * (LEAST_PULL * counters.noise + counters.bias)
    for j in range(size):  # the block's lines are free until the next row
        for k in range(size):
            block[j, k] = past[j, k] + pull + (j == k) * jitter[j] * counters.noise * memory
    _solve(block, state[_PRODUCTS], shrink, state[SHARES], state[_SCRATCH])
    for j in range(size):
        for k in range(size):
            block[j, k] = 0.0


@inlined
def _solve(squares: Floats, products: Floats, shrink: float, shares: Floats, slopes: Floats) -> None:
    """Move share between the two forecasters that gain most by it, and repeat. -1 is the first answer."""
    size = len(shares)
    for _ in range(4 * size):
        left = 1.0
        for j in range(size):
            left -= shares[j]
            slopes[j] = -shrink * products[j]
            for k in range(size):
                slopes[j] += squares[j, k] * shares[k]
        best, amount, giver, taker = 0.0, 0.0, -1, -1
        for j in range(-1, size):
            held = shares[j] if j >= 0 else left
            if not held > 0:
                continue
            for k in range(-1, size):
                slope = (slopes[j] if j >= 0 else 0.0) - (slopes[k] if k >= 0 else 0.0)
                bend = (squares[j, j] if j >= 0 else 0.0) + (squares[k, k] if k >= 0 else 0.0)
                bend -= 2 * squares[j, k] if min(j, k) >= 0 else 0.0
                moved = min(slope / bend, held) if slope > 0 and bend > 0 else 0.0
                gain = moved * (2 * slope - moved * bend)
                if gain > best:
                    best, amount, giver, taker = gain, moved, j, k
        if best == 0:
            return
        if giver >= 0:
            shares[giver] -= amount
        if taker >= 0:
            shares[taker] += amount
