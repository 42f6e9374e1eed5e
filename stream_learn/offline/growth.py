"""Methods that grow a hidden layer under a least-squares output, as far as cross-validation says it helps."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from stream_learn.base.arrays import Floats, Ints
from stream_learn.offline.job import Fit, Method, Request
from stream_learn.offline.layers import Layer, expanded
from stream_learn.offline.least_squares import shrink, with_constant
from stream_learn.offline.limits import limits
from stream_learn.offline.models import WeightedSum
from stream_learn.offline.table import TrainingTable

FOLDS = 3
FEWEST_ROWS = 12  # below this, the fit is linear
WORTHWHILE = 0.002  # the share of the squared error that a larger layer must remove


@dataclass(frozen=True)
class Training:
    """Rows to grow a layer on, with standardised inputs."""

    z: Floats
    y: Floats
    weight: Floats

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, rows: slice | Ints) -> "Training":
        return Training(self.z[rows], self.y[rows], self.weight[rows])

    def output(self, layer: Layer | None) -> tuple[Floats, float]:
        """The output weights over this layer, and an estimate of their mean squared error."""
        return shrink(expanded(self.z, layer), self.y, self.weight)

    def residual(self, layer: Layer | None, weights: Floats) -> Floats:
        return self.y - with_constant(expanded(self.z, layer)) @ weights


@dataclass(frozen=True)
class Stage:
    """A layer of some size, and its output weights."""

    size: int
    layer: Layer | None
    weights: Floats


class Growing(Method, frozen=True, kw_only=True):
    patience: ClassVar[int] = 3  # the stages without a gain after which growth stops

    def grow(self, rows: Training, random: np.random.Generator) -> Iterator[Stage]:
        """Ever larger layers."""
        raise NotImplementedError

    def fit(self, table: TrainingTable, request: Request) -> Fit:
        terms, z = table.standardised()
        rows = Training(z, table.y, table.weight)
        count, error = self._cross_validate(rows, request) if len(rows) >= FEWEST_ROWS else (1, math.nan)
        *_, stage = itertools.islice(self._stages(rows), count)
        deviation = table.rmse(np.average(table.y, axis=0, weights=table.weight))
        within = limits(table, (error / deviation) ** 2) if deviation else None
        model = WeightedSum(tuple(map(str, terms)), stage.weights, table.fills, stage.layer, limits=within)
        return Fit(model, {"size": stage.size, "cv_rmse": error})

    def _stages(self, rows: Training) -> Iterator[Stage]:
        yield Stage(0, None, rows.output(None)[0])
        if rows.z.size and np.ptp(rows.y, axis=0).any():
            yield from self.grow(rows, np.random.default_rng(self.seed))

    def _cross_validate(self, rows: Training, request: Request) -> tuple[int, float]:
        """Grow on every fold in step. Gives the best number of stages and its held-out RMSE.

        It takes most evidence to leave the linear fit, since on noise one of several stages is often lucky.
        """
        folds = np.array_split(np.arange(len(rows)), FOLDS)
        growing = [self._stages(rows[np.delete(np.arange(len(rows)), fold)]) for fold in folds]
        best = 0
        least = np.zeros(len(rows))
        for count, stages in enumerate(zip(*growing, strict=False), 1):
            misses = [rows[f].residual(s.layer, s.weights) for f, s in zip(folds, stages, strict=True)]
            losses = rows.weight * (np.vstack(misses) ** 2).mean(axis=1)
            request.progress(f"size {stages[0].size}: cv_rmse {math.sqrt(losses.mean()):.4g}")
            if not best or _clearly_lower(losses, least, errors=2 if best == 1 else 1):
                best = count
                least = losses
            elif count - best >= self.patience:
                break
        return best, math.sqrt(least.mean())


def _clearly_lower(losses: Floats, before: Floats, errors: int) -> bool:
    """By more than that many standard errors of the rows' differences, and by enough to matter."""
    gains = before - losses
    return bool(gains.mean() > max(errors * gains.std() / math.sqrt(len(gains)), WORTHWHILE * before.mean()))
