"""What `--from` carries over beside the learnt state: how labels come, the models and the waiting rows."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

from msgspec import structs

from stream_learn.base.arrays import Arrays, nested
from stream_learn.base.grammar import counted
from stream_learn.data.batch import Batch
from stream_learn.engine.engine import Engine
from stream_learn.engine.recipe import Inputs
from stream_learn.learners.parts.learner import Learner
from stream_learn.schema.names import find
from stream_learn.timeline.delay import Delay
from stream_learn.timeline.join import Join
from stream_learn.timeline.label_time import LabelTime
from stream_learn.timeline.options import LabelOptions

log = logging.getLogger(__name__)

_WAYS = ("delay", "labels", "label_time")


def label_options(
    parent: Inputs, given: Mapping[str, Any], head: Callable[[], Batch] | None, *, from_topic: bool
) -> LabelOptions:
    """The parent's, but for those that are given. An empty one is cleared. `head` is that of another source.

    One way for labels to come takes the place of another, and one that the new source cannot have is left.
    """
    changes: dict[str, Any] = {
        key: given[key] or None for key in LabelOptions.__struct_fields__ if key in given
    }
    late = parent.late
    if any(changes.get(way) for way in _WAYS):
        changes = dict.fromkeys(_WAYS) | changes
    elif head and late.labels and not from_topic:
        changes["labels"] = None
    elif head and late.label_time and len(head()) and not find(late.label_time, head().columns):
        changes["label_time"] = None
    if changes.get("delay") or ("label_wait" in changes and not changes["label_wait"]):
        changes = {"label_wait": None, "default_label": None} | changes
    return LabelOptions(**structs.asdict(late) | changes)


def learners(parent: Mapping[str, Learner], asked: Mapping[str, Learner]) -> dict[str, Learner]:
    """A command that names only shadows, to add or to promote them, keeps the other models."""
    about_shadows = all(it.shadow or (name in parent and parent[name].shadow) for name, it in asked.items())
    return {**parent, **asked} if about_shadows else dict(asked)


def state(parent: Engine, child: Engine, *, shared: bool) -> tuple[dict[str, Any], Arrays]:
    """The parent's dump, with its waiting rows if the child's timeline can go on with them.

    A `shared` one is for every partition of a group, of which only one would get each row's label.
    """
    old, new = parent.timeline, child.timeline
    same_delay = isinstance(old, Delay) and parent.recipe.late == child.recipe.late
    same_join = isinstance(old, Join) and type(new) is type(old)
    goes_live = isinstance(old, LabelTime) and type(new) is Join and parent.recipe.inputs.identified
    if shared or not (same_delay or same_join or goes_live):
        parent.flush()
        if left := parent.waiting.get("waiting"):
            log.warning(f"{counted(left, 'row')} whose labels cannot find them here are left out.")
        names, arrays = parent.dump()
        return names, without(arrays, "timeline", "held", *(["round"] if shared else []))
    names, arrays = parent.dump()
    if isinstance(old, LabelTime) and goes_live:
        arrays = without(arrays, "timeline") | nested(timeline=old.as_join())
    return names, arrays


def without(arrays: Arrays, *sections: str) -> Arrays:
    return {name: array for name, array in arrays.items() if name.partition("/")[0] not in sections}
