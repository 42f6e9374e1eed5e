"""The shape of the trees, and a row's way down them.

A split compares one *cell* of a row with a threshold. A number's cell holds its value, and a level's holds 1;
either is NaN where the row lacks it. A category also has a cell for each output, with the running mean of
that output at the row's level, which puts a million levels in an order that one split can cut. For a text,
that cell holds the sum over its words.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_learn.base.arrays import Arrays, Floats, Ints, RecArray, rec_dtype
from stream_learn.base.kernel import inlined, kernel
from stream_learn.encoding.encoder import MAX_CLASSES

CATEGORIES = 256  # columns that are put in order. Later ones are split level by level only
SLOT_CELLS = CATEGORIES * MAX_CLASSES  # the cell of slot 0
MAX_ENTRIES = 1 << 17  # of a row; later ones are ignored
SMOOTHING = 10.0  # rows at the overall mean that each level starts with. Lower trusts a rare level sooner

NODE = rec_dtype(
    threshold="f8",  # a row goes left if its cell is at most this, so a missing one goes right
    cell="u4",
    left="u4",  # the right child comes next; 0 in a leaf
)

TREE = rec_dtype(
    nodes="i8",  # in use, beside the root
    born="i8",  # the rows learnt by then
    faded="f8",  # from 0 to 1, as it is retired
    fading="f8",  # for each row
)
ROWS, EXCESS = range(2)  # in `means`: a level's rows, and the first output's excess


class Forest(NamedTuple):
    depth: int
    nodes: RecArray  # tree after tree
    trees: RecArray
    reached: Ints  # [node]: when a row last ended in it
    codes: Ints  # of the category columns, by open addressing
    means: Floats  # [slot, 1 + output]: a level's rows, and its outputs' summed excess over their mean
    cells: Floats  # scratch, as are the rest
    leaves: Ints  # [tree]: where the row ends
    features: Ints  # the weights that the row uses: nodes, and after them slots
    values: Floats
    gaps: Ints  # the slots whose cells have been filled in for a missing value


def init(trees: int, nodes: int, slots: int, units: int) -> Arrays:
    return {
        "nodes": np.zeros(nodes, NODE),
        "trees": np.zeros(trees, TREE),
        "reached": np.zeros(nodes, np.int64),
        "codes": np.zeros(CATEGORIES, np.int32),
        "means": np.zeros((slots, 1 + units)),
    }


def bind(state: Arrays, depth: int) -> Forest:
    trees = len(state["trees"])
    cells = np.full(SLOT_CELLS + len(state["means"]), np.nan)
    room = trees * depth + MAX_ENTRIES + 1
    gaps = np.zeros(len(state["means"]), np.uint32)
    scratch = cells, np.zeros(trees, np.uint32), np.zeros(room, np.uint32), np.zeros(room), gaps
    shape = state["nodes"].view(NODE), state["trees"].view(TREE), state["reached"]
    parts: tuple[Any, ...] = (*shape, state["codes"], state["means"], *scratch)
    return Forest(depth, *parts)


@inlined
def draw(seed: Ints, below: int) -> int:
    """A pseudo-random whole number (Park, Miller and Stockmeyer 1993)."""
    seed[0] = seed[0] * 48_271 % 2_147_483_647
    return int(seed[0] * below >> 31)


@inlined
def splittable(x: RecArray, at: int) -> bool:
    """Of a key's own entries only the first is new: it names the key."""
    return bool(x[at].to_shared == 0 or x[at].to_shared == at)


@kernel
def category_of(codes: Ints, code: float, grows: bool) -> int:
    """The place of this column among the categories, or -1."""
    for tried in range(CATEGORIES):
        at = (int(code) + tried) % CATEGORIES
        if codes[at] == 0 and grows:
            codes[at] = int(code)
        if codes[at] == code or codes[at] == 0:
            return at if codes[at] else -1
    return -1


@kernel
def spread_out(forest: Forest, x: RecArray, units: int, grows: bool, present: bool) -> None:
    """Fill in the row's cells or, unless `present`, empty them again."""
    for at in range(1, len(x)):
        entry = x[at]
        if not splittable(x, at):
            continue
        known = present and (entry.value != 0 or not entry.level)  # not an earlier key's
        value = 1.0 if entry.level else entry.raw
        forest.cells[SLOT_CELLS + entry.slot] = value if known else np.nan
        category = category_of(forest.codes, entry.raw, grows) if entry.level else -1
        if category < 0:
            continue
        for unit in range(units):
            mean = forest.means[entry.slot, EXCESS + unit] / (forest.means[entry.slot, ROWS] + SMOOTHING)
            same_column = x[at - 1].raw == entry.raw and x[at - 1].level
            others = forest.cells[unit * CATEGORIES + category] if same_column else 0.0
            forest.cells[unit * CATEGORIES + category] = others + mean if known else np.nan


@inlined
def route(forest: Forest) -> int:
    """Note the nodes below the roots that the row passes, and return how many they are.

    The trees go down together and without a branch, so that their loads from memory overlap.
    """
    nodes = forest.nodes
    leaves = forest.leaves
    count = 0
    for tree in range(len(leaves)):
        leaves[tree] = tree * (len(nodes) // len(leaves))
    for _ in range(forest.depth):
        before = count
        for tree in range(len(leaves)):
            node = nodes[leaves[tree]]
            child = node.left + np.uint32(not forest.cells[node.cell] <= node.threshold)
            leaves[tree] = child if node.left else leaves[tree]
            forest.features[count] = child
            forest.values[count] = 1.0 - forest.trees[tree].faded
            count += node.left > 0
        if count == before:
            break
    return count
