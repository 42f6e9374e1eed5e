"""How far each column moves the trees' score."""

import numpy as np

from stream_learn.base.arrays import Arrays, Floats
from stream_learn.learners.parts.boosting.forest import CATEGORIES, SLOT_CELLS
from stream_learn.learners.parts.boosting.weights import MEAN, TreeLane


def variances(
    state: Arrays, lane: int, settings: TreeLane, columns: Floats, deviations: Floats
) -> dict[float, float]:
    """For each column, about the variance of all that it adds to one lane's score.

    `columns` gives each named slot's column: a category by its code, a number by minus its slot, and 0 to
    leave it out. Within a tree, splits add their variances. The trees and the linear part share each effect
    between them, so they add their deviations.
    """
    nodes = state["nodes"]
    trees = len(state["trees"])
    visits = state["visits"]
    weights = state["weights"][:, :, MEAN, lane]
    slots = len(columns)
    size = len(nodes) // trees
    by_part: dict[float, Floats] = {}

    def add(column: float, part: int, variance: float) -> None:
        by_part.setdefault(column, np.zeros(trees + 1))[part] += variance

    for tree, used in enumerate(state["trees"]["nodes"]):
        shares = {tree * size: 1.0}  # of the rows, by node
        for node in range(tree * size, tree * size + used + 1):
            if left := int(nodes["left"][node]):
                to_left = (visits[left] + 0.5) / (visits[left] + visits[left + 1] + 1)
                shares[left], shares[left + 1] = shares[node] * to_left, shares[node] * (1 - to_left)
                slot = int(nodes["cell"][node]) - SLOT_CELLS
                if slot < 0:
                    column = state["codes"][slot % CATEGORIES]
                else:
                    column = columns[slot] if slot < slots else 0
                apart = np.sum((weights[left] - weights[left + 1]) ** 2)
                add(column, tree, shares[left] * (1 - to_left) * apart)

    linear = weights[len(nodes) :][:slots].copy()
    fit = state["fit"][:slots]
    multiplies = settings.multiplying and not state["clock"]["negative"][0]
    outputs = fit[:, 1:2] if multiplies else fit[:, : linear.shape[1]]
    linear[: len(fit)] += settings.line * outputs * deviations[: len(fit), None]
    present = visits[len(nodes) :][:slots] / max(visits[len(nodes)], 1)
    added = (linear**2).sum(axis=1) * present * np.where(columns > 0, 1 - present, 1)
    for column, variance in zip(columns, added, strict=True):
        add(column, trees, variance)
    return {column: float(np.sqrt(parts).sum() ** 2) for column, parts in by_part.items() if column}
