"""Turns a stored file of any older format, or an old pickled estimator, into today's.

No other package knows what older formats held. Each step takes one format to the next, in place. It moves
state, and keeps no old rule: a run goes on learning by today's.
"""

from stream_learn.base.arrays import Arrays
from stream_learn.runs.upgrade import from_1, from_2
from stream_learn.runs.upgrade.editing import Json, taken_out


def snapshot(manifest: Json, arrays: Arrays, address: str) -> None:
    """Of a run or a fitted model, which was read from this address."""
    version, kind = manifest["format_version"], manifest["kind"]
    if kind == "run":
        if version < 2:
            from_1.upgrade_run(manifest, arrays, address)
        if version < 3:
            from_2.upgrade_run(manifest, arrays)
    elif kind == "fitted":
        if version < 2:
            from_1.upgrade_features(manifest["features"], manifest["inputs"])
        if version < 3:
            from_2.upgrade_fitted(manifest, arrays)


def estimator(state: Json, kind: str) -> None:
    """Of what an estimator has pickled. Formats 1 and 2 did not name themselves."""
    (names, encoder), model = state["_model"]
    if "class_counts" not in encoder:
        from_1.upgrade_encoder(names, encoder, state["_schema"])
        from_1.upgrade_learner(model, "learner0", {"kind": kind, "raw": state["raw"]})
    if "staleness/counts" in model:
        taken_out(model, "staleness")  # which an estimator does not use
    if "learner0/lanes" not in model:
        from_2.upgrade_lms(model, "learner0", state | {"kind": kind})
