"""A hash of what has been learnt, which a run and an estimator share on the same rows.

So it leaves out what only a run keeps: the stored mix, the bands, the scores and the rows that wait. It also
leaves out a pickled model, and then the blend.
"""

import hashlib
import json

import numpy as np

from stream_learn.base.arrays import Arrays
from stream_learn.engine.models import Models


def digest(models: Models, past: Arrays) -> str:
    """`past` is what lags, windows and forecasts keep. How far the lags reach is nothing learnt."""
    past = {name: array for name, array in past.items() if not name.startswith("reach/")}
    models.make_room()
    names, arrays = models.encoder.dump()
    parts = [arrays | past, *(model.learnt() for model in models.members if not model.learner.pickled)]
    if models.blend and not any(model.learner.pickled for model in models.members[models.blended]):
        parts.append(models.blend.fresh.state)
    hashed = hashlib.sha256(json.dumps(names | {"classes": models.task.classes}).encode())
    for part in parts:
        for _, array in sorted(part.items()):
            hashed.update(np.ascontiguousarray(array).view(np.uint8).reshape(-1).data)
    return hashed.hexdigest()[:32]
