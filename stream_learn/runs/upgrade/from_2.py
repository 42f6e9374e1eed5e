"""From format 2 to 3, in which the timeline alone knows when labels are due."""

import math

import msgspec
import numpy as np

from stream_learn.base.arrays import Arrays, RecArray, nested
from stream_learn.base.durations import rows_or_seconds
from stream_learn.encoding.encoder import MAX_CLASSES
from stream_learn.encoding.frozen import FROZEN, freeze
from stream_learn.encoding.scaling import SCALE, TOTALS
from stream_learn.engine.intake import Intake
from stream_learn.engine.model import high_halves
from stream_learn.engine.recipe import Inputs
from stream_learn.engine.scoring import drift, tally
from stream_learn.engine.scoring.board import summed
from stream_learn.engine.waiting.held import HELD
from stream_learn.features.expression import Column, parse
from stream_learn.features.windows.waiting import WAITING
from stream_learn.learners.lms import Lms
from stream_learn.learners.parts.learner import Dimensions, Learner
from stream_learn.mixing import staleness
from stream_learn.offline.inputs import gap
from stream_learn.runs.upgrade.editing import Json, recast, taken_out
from stream_learn.timeline import clock, holding, join_arrays, liveness
from stream_learn.timeline.pending import PENDING
from stream_learn.timeline.queue import ITEM

_LABELLED = 2  # the state of a waiting row that has its label


def upgrade_run(manifest: Json, arrays: Arrays) -> None:
    state, late = manifest["state"], manifest["recipe"].pop("late")
    manifest["recipe"]["inputs"]["late"] = late
    state["classes"], state["arrived"] = state["encoder"].pop("classes"), state["counts"].pop("arrived")
    _upgrade_features(state["features"], arrays, manifest["recipe"]["inputs"])
    arrays["repeats/fingerprints"] = np.zeros(0, np.uint64)
    arrays["scores/detectors"] = recast(arrays["scores/detectors"], drift.DETECTOR)
    _upgrade_scores(
        state["scores"], arrays, manifest["recipe"]["inputs"]["schema"]["task"] == "classification"
    )
    state["scores"]["rises"], arrays["hours"] = {}, np.full(1, np.nan)
    _upgrade_models(arrays, arrays["encoder/scales"].view(SCALE))
    for i, described in enumerate(manifest["models"].values()):
        upgrade_lms(arrays, f"model/learner{i}", described)
    held, timeline = taken_out(arrays, "late/held"), taken_out(arrays, "late")
    if not held:
        return
    held["seqs"], held["forecasts/seqs"] = held.pop("tickets"), held.pop("forecasts/tickets")
    old, held["rows"] = held["rows"], recast(held["rows"], HELD)
    if "tenure" in (old.dtype.names or ()):
        held["rows"]["generation"] = old["tenure"]
    pending = np.zeros(len(old), PENDING)
    pending["seq"], pending["y"], pending["due"] = held["seqs"], old["y"], old["due"]
    if "next" in timeline:
        timeline = {"clock": _upgrade_clock(timeline["clock"])}
        if isinstance(rows_or_seconds(late["delay"]), int):
            pending["due"] = np.inf
        timeline["pending"] = pending
    else:
        _upgrade_join(timeline)
        if late.get("label_time"):
            timeline["pending"] = pending[~np.isnan(pending["due"])]
    arrays |= nested(held=held, timeline=timeline)


def _upgrade_scores(names: Json, arrays: Arrays, of_classes: bool) -> None:
    """Scores ignored weights, so each row now has the mean weight. Of the log loss only its sum was kept."""
    [learnt], old = arrays["encoder/totals"].view(TOTALS), arrays["scores/sums"]
    weight = float((learnt["weight"] + learnt["heaviest"]) / learnt["rows"]) if learnt["rows"] else 1.0
    weighed = np.zeros((len(old), 1 + of_classes), tally.WEIGHED)
    weighed["rows"] = old["rows"][:, None]
    weighed["weight"], weighed["recent_weight"] = weight * weighed["rows"], weight * (weighed["rows"] > 0)
    weighed["loss"][:, 0], weighed["recent_loss"][:, 0] = weight * old["loss"], weight * old["recent"]
    if of_classes:
        weighed["loss"][:, 1] = weight * old["second"]
        weighed["recent_loss"][:, 1] = weight * old["second"] / np.maximum(old["rows"], 1)
    curves = np.zeros((*weighed.shape, tally.CURVE_POINTS, 2))
    curves[:, 0] = weight * arrays["scores/curves"]
    arrays |= nested(scores={"sums": recast(old, tally.SUMS), "weighed": weighed, "curves": curves})
    arrays["baselines"] = arrays["baselines"] * np.where(
        np.arange(len(arrays["baselines"])) == 1, 1.0, weight
    )
    for marks in names["joined"].values():  # a challenger's log loss is compared from now on
        now = dict(zip(names["series"], summed(weighed).tolist(), strict=True))
        for other, (_, *rest) in now.items():
            rows, loss = marks.get(other, (0.0, 0.0))
            marks[other] = [[rows, weight * rows, weight * loss], *rest]


def _upgrade_models(arrays: Arrays, scales: RecArray) -> None:
    """The stale copies are given the present scales. A stored mix gets its fixed start with the next."""
    for name in list(arrays):
        part, _, last = name.rpartition("/")
        if part.endswith("/copy") and last in Learner.tables:
            arrays[name] = high_halves(arrays[name])
        elif part.endswith("/stored") and last == "recent":
            arrays[name] = arrays[name][:-1]  # without its leaning
        elif part.endswith("_bands") and last == "learnt":
            arrays[f"{part}/swings"] = np.zeros((len(arrays[name]), 4))
    if before := taken_out(arrays, "model/staleness"):
        (labelled, copy_at), schedule = before["counts"], np.zeros(1, staleness.SCHEDULE)
        schedule["labelled"], schedule["copy_at"] = labelled, max(copy_at, labelled + 1)
        schedule["weight"], schedule["judged"] = before["constant"][MAX_CLASSES:]
        new = {
            "schedule": schedule,
            "constant": before["constant"][:MAX_CLASSES],
            "rarity": np.ones(MAX_CLASSES),
            "losses": before["losses"],
            "frozen": freeze(scales) if labelled else np.zeros(0, FROZEN),
        }
        arrays |= nested(model=nested(staleness=new))


def upgrade_lms(arrays: Arrays, prefix: str, described: Json) -> None:
    """Its lanes' constants have become part of its state. Numbers had those that classes still have."""
    if described["kind"] == "lms":
        lms = Lms(rate=described["rate"], raw=described["raw"])
        arrays[f"{prefix}/lanes"] = lms.table(Dimensions(slots=1, classes=2))


def _upgrade_clock(old: RecArray) -> RecArray:
    """No record is known to have agreed with it, so one that had leapt for good is soon set right."""
    new = clock.started()
    for name in {"clock", "longest", "ignored"} & set(old.dtype.names):
        new[name] = old[name]
    new["longest"] = np.minimum(new["longest"], clock.FIRST_LEAP / clock.YOUNG_LEAP)
    new["steps"] = clock.YOUNG_LEAP * (new["longest"] > 0)
    return new


def _upgrade_join(timeline: Arrays) -> None:
    """One record held all the state, and a row without a label held the default."""
    old, state, held, live = timeline["state"], join_arrays.started(), holding.started(), liveness.started()
    timeline |= {"state": state, "holding": held, "liveness": live}
    timeline["clock"] = _upgrade_clock(timeline.get("clock", old))
    renamed = {"hold": "turn_age", "wait": "delay", "wait_variance": "delay_variance"}
    for name in old.dtype.names or ():
        for new in (state, held):
            if renamed.get(name, name) in new.dtype.names:
                new[renamed.get(name, name)] = old[name]
    held["labels"], held["mean"], held["variance"] = state["joined"], held["label"], held["label_variance"]
    held["alike"], live["heard"] = -1.0 * (state["joined"] > 0), state["clock"]
    live["met"] = np.minimum(state["joined"], liveness.SPACING_MEMORY)
    live["spacing"] = state["expired"] / np.maximum(state["joined"], 1) + 1
    for side in ("rows", "labels"):
        items = timeline[f"{side}/items"]
        new = timeline[f"{side}/items"] = recast(items, ITEM)
        new["seq"] = items["ticket"]
        if side == "rows":
            new["known"] = items["state"] == _LABELLED
            new["y"] = np.where(new["known"], items["y"], np.nan)


def _upgrade_keys(manifest: Json, arrays: Arrays) -> None:
    """The intercept of `ols`, which a new `--by` key gets, was the first key's. It becomes the keys' mean."""
    by, fitted = manifest["inputs"]["schema"]["options"]["by"], manifest["fitted"]
    if not by or "collinear" not in fitted["summary"]:
        return
    model, terms = fitted["model"], [None, *map(parse, fitted["model"]["terms"])]
    own = {
        at: it.name for at, it in enumerate(terms) if isinstance(it, Column) and it.name.startswith(f"{by}=")
    }
    keys, weights = [at for at in own if own[at] != gap(by)], arrays[f"fitted/{model['weights']}"]
    if not weights[0].any() or weights[keys].any(axis=1).all():  # no intercept, or that of the rarest keys
        return
    for name in [model["weights"], *([model["interval"]["spread"]] if model.get("interval") else [])]:
        array = arrays[f"fitted/{name}"] = arrays[f"fitted/{name}"].copy()
        mean = array[keys].mean(axis=0)
        array[0] += mean
        array[list(own)] -= mean


def upgrade_fitted(manifest: Json, arrays: Arrays) -> None:
    """One that `compare` saved had its run's delay, and only its windows and lags knew what waited."""
    _upgrade_keys(manifest, arrays)
    inputs, features = manifest["inputs"], manifest.pop("features")
    delay, backtest = inputs.pop("delay"), inputs.pop("backtest", None)
    if backtest:
        wait, default = backtest
        column = inputs["schema"]["label_time"][0]
        inputs["late"] = {"label_time": column, "label_wait": wait and f"{wait:f}s", "default_label": default}
    elif delay:
        inputs["late"] = {"delay": str(delay) if isinstance(delay, int) else f"{delay:f}s"}
    first_class = features.get("windows", {}).get("classes", [])
    classes = list(dict.fromkeys([*first_class, *(manifest["fitted"]["classes"] or ())]))
    seen = features["windows"]["seen"] if "windows" in features else int(arrays.get("features/seen", [0])[0])
    manifest["state"] = {"features": features, "classes": classes, "arrived": seen}
    waiting = _upgrade_features(features, arrays, inputs)
    if "late" not in inputs:
        return
    intake = Intake(msgspec.convert(inputs, Inputs))
    intake.task.restore(classes)
    timeline, lines = intake.timeline.dump(), np.zeros(len(waiting), PENDING)
    timeline["clock"] = arrays.get("features/clock", timeline["clock"]).copy()
    if len(waiting):
        lines["seq"], lines["y"], lines["due"] = waiting["ticket"], waiting["value"], waiting["due"]
    if classes:
        lines["y"] = np.where(lines["y"] == 1, intake.task.positive, 1 - intake.task.positive)
    if backtest:
        lines["due"] = np.nextafter(lines["due"], -np.inf)
        rows = timeline["rows/items"] = np.zeros(len(lines), ITEM)
        rows["seq"], rows["since"], rows["y"] = lines["seq"], lines["due"], np.nan
        timeline["rows/ids"] = lines["seq"].astype(np.uint64)
    else:
        lines = _with_unlabelled(lines, arrays, delay, seen)
    arrays |= nested(timeline=timeline | {"pending": lines})


def _with_unlabelled(lines: RecArray, arrays: Arrays, delay: int | float, seen: int) -> RecArray:
    """A delay needs a line for every waiting row. The lags' rings have the times of those that matter."""
    due = dict(zip(lines["seq"].tolist(), lines["due"].tolist(), strict=True))
    if isinstance(delay, int):
        due = dict.fromkeys(range(max(seen - delay + 1, 0), seen), math.inf)
    elif "features/rings" in arrays:
        times, numbers = arrays["features/rings"][:, :, :2].reshape(-1, 2).T
        recent = times + delay > times.max()
        due |= zip(numbers[recent].astype(int).tolist(), (times[recent] + delay).tolist(), strict=True)
    every = np.zeros(seen - min(due, default=seen), PENDING)
    every["seq"], every["y"] = np.arange(seen - len(every), seen), np.nan
    every["due"] = np.maximum.accumulate([due.get(seq, -math.inf) for seq in every["seq"].tolist()] or [0])[
        : len(every)
    ]
    every["y"][lines["seq"] - seen] = lines["y"]
    return every


def _upgrade_features(names: Json, arrays: Arrays, inputs: Json) -> RecArray:
    """Windows kept their own copy of each waiting label, and of when it was due. Return one such copy."""
    found: RecArray = np.zeros(0)
    windows = Intake(msgspec.convert(inputs, Inputs)).features.windows
    names |= {"last_used": [0] * len(names["held"]), "dropped": [], "keyed_rows": 0, "absence": (0.0, 0)}
    if not windows:
        if "features/rings" in arrays:
            arrays["features/clock"] = clock.started()
            arrays["features/clock"]["clock"] = arrays["features/rings"][:, :, 0].max() or -math.inf
        return found
    arrays["features/clock"] = _upgrade_clock(arrays.pop("features/windows/clock"))
    label = Column(inputs["schema"]["options"]["target"])
    of_labels = {str(window) for window in windows.windows if window.argument == label}
    for i, name in enumerate(names["windows"]["names"]):
        old = arrays.pop(f"features/windows/{i}/waiting")
        if name in of_labels:
            found = old[old["ticket"] >= 0]
            waiting = arrays[f"features/windows/{i}/waiting"] = recast(found, WAITING)
            waiting["seq"] = found["ticket"]
    return found
