"""A linear learner's weights, in the data's own units."""

from typing import Any

import numpy as np

from stream_learn.data.arrays import Floats
from stream_learn.learners.encoder import Encoder
from stream_learn.learners.member import Member


def weights_of(member: Member, encoder: Encoder, key: str | None = None) -> dict[str, Any] | None:
    """`intercept` and `coefficients`: of the positive class for two, and under `per_class` for more.

    With a `key`, that key's own weights are added to the shared ones. Hashed slots have no name to show.
    """
    lanes = member.learner.weights(member.state)
    if lanes is None:
        return None
    weights = np.nan_to_num(lanes[: len(encoder.slots.names)], posinf=0, neginf=0) @ member.shares
    slots = {name: slot for slot, name in enumerate(encoder.slots.names[: len(weights)]) if slot}
    by = encoder.slots.by
    names = [name for name in slots if by is None or not name.startswith(f"{by}=")]
    shared = [0, *(slots[name] for name in names)]
    twins = [f"{by}={key}", *(f"{by}={key}*{name}" for name in names)] if key is not None else []
    total = weights[shared]
    for at, twin in enumerate(twins):
        total[at] += weights[slots[twin]] if twin in slots else 0.0

    if member.learner.standardised:
        scales = encoder.scales[shared]
        total[1:] *= np.where(scales["count"] > 0, scales["inverse"], 1.0)[1:, None]
        total[0] += scales["average"][0] - scales["average"][1:] @ total[1:]

    def named(unit: Floats) -> dict[str, Any]:
        return {"intercept": float(unit[0]), "coefficients": dict(zip(names, unit[1:].tolist(), strict=True))}

    if total.shape[1] > 1:
        return {"per_class": {name: named(unit) for name, unit in zip(encoder.classes, total.T, strict=True)}}
    return named(0.0 - total[:, 0] if encoder.classify and encoder.positive else total[:, 0])
