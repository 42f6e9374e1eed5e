"""Turns a stored file of any older format, or an old pickled estimator, into today's.

No other file knows what older formats held. Each step takes one format to the next, in place. It moves
state, and keeps no old rule: a run goes on learning by today's.
"""

import math
import re
import uuid
from typing import Any, TypeAlias

import msgspec
import numpy as np

from stream_learn.base import hashing
from stream_learn.base.arrays import Arrays, RecArray, capacity, nested, section
from stream_learn.base.durations import rows_or_seconds
from stream_learn.data.prediction import BOUNDS
from stream_learn.data.rows import Levels
from stream_learn.encoding.encoder import MAX_CLASSES
from stream_learn.encoding.frozen import FROZEN, freeze
from stream_learn.encoding.scaling import PATIENCE, SCALE, TOTALS, WINDOW
from stream_learn.engine.intake import Intake
from stream_learn.engine.model import high_halves
from stream_learn.engine.recipe import Inputs
from stream_learn.engine.scoring import coverage, drift, tally
from stream_learn.engine.scoring.board import summed
from stream_learn.engine.waiting.held import HELD, PLACE
from stream_learn.features.expression import Column, parse
from stream_learn.features.windows.waiting import WAITING
from stream_learn.learners.lms import Lms
from stream_learn.learners.parts.learner import Dimensions, Learner
from stream_learn.mixing import quantiles, staleness
from stream_learn.mixing.mixer import Mixer
from stream_learn.offline.inputs import gap
from stream_learn.schema import normalise
from stream_learn.timeline import clock, holding, join_arrays, liveness
from stream_learn.timeline.pending import PENDING
from stream_learn.timeline.queue import ITEM

Json: TypeAlias = dict[str, Any]

_ITEM_OF_2 = np.dtype([("since", "f8"), ("y", "f8"), ("ticket", "i8"), ("state", "i8")])
_WAITS, _LABELLED = 1, 2  # its states


def snapshot(manifest: Json, arrays: Arrays, address: str) -> None:
    """Of a run or a fitted model, which was read from this address."""
    version, kind = manifest["format_version"], manifest["kind"]
    if kind == "run":
        if version < 2:
            _run_from_1(manifest, arrays, address)
        if version < 3:
            _run_from_2(manifest, arrays)
    elif kind == "fitted":
        if version < 2:
            _features_from_1(manifest["features"], manifest["inputs"])
        if version < 3:
            _keys_from_2(manifest, arrays)
            _fitted_from_2(manifest, arrays)


def estimator(state: Json, kind: str) -> None:
    """Of what an estimator has pickled. Formats 1 and 2 did not name themselves."""
    (names, encoder), model = state["_model"]
    if "class_counts" not in encoder:
        _encoder_from_1(names, encoder, state["_schema"])
        _learner_from_1(model, "learner0", {"kind": kind, "raw": state["raw"]})
    if "staleness/counts" in model:
        _taken_out(model, "staleness")  # which an estimator does not use
    if "learner0/lanes" not in model:
        _lms_from_2(model, "learner0", state | {"kind": kind})


# From format 1 to 2


def _run_from_1(manifest: Json, arrays: Arrays, address: str) -> None:
    recipe, state, models = manifest["recipe"], manifest["state"], manifest["models"]
    schema = recipe["inputs"]["schema"]
    folder = re.sub(r"(/partitions/\d+)?/(snapshots/[^/]+|origin\.npz)$", "", address)
    manifest["trail"]["id"] = uuid.uuid5(uuid.NAMESPACE_URL, f"{folder}/origin.npz").hex
    recipe["quantiles"], state["quantiles"], state["shadows"] = [], [], []

    encoder = _taken_out(arrays, "encoder")
    _encoder_from_1(state["encoder"], encoder, schema, state["features"]["keys"])
    arrays |= nested(encoder=encoder)
    _features_from_1(state["features"], recipe["inputs"])

    for i, described in enumerate(models.values()):
        described["shadow"] = False
        _learner_from_1(arrays, f"model/learner{i}", described)
        if described["kind"] == "perceptron" and not described["raw"]:
            _pad_forecasts(arrays, list(models)[i], 1)
    if len(models) > 1:  # the blend has gained the baselines
        _mixer_from_1(arrays, "model/blend", len(models) + 1)
        _pad_forecasts(arrays, "blend", 1)

    state["scores"]["joined"] = {}
    arrays["scores/bands"] = np.zeros(len(arrays["scores/sums"]), coverage.SUMS)
    arrays["scores/quantiles"] = np.zeros(0)
    if schema["task"] == "regression":
        bands = _bands_from_errors(arrays["scores/sums"][:-2], encoder["scales"])
        arrays |= nested(model=nested(fresh_bands=bands, stored_bands=bands))
    if "late/held/rows" in arrays:
        _held_from_1(arrays)
    if "late/clock" in arrays:
        arrays["late/clock"] = arrays["late/clock"].view([("clock", "f8")])
    if "late/rows" in arrays:
        _join_from_1(state, arrays)


def _encoder_from_1(names: Json, arrays: Arrays, schema: Json, keys: list[str] | None = None) -> None:
    scales, totals = _recast(arrays["scales"], SCALE), _recast(arrays["totals"], TOTALS)
    scales["radius"] = scales["span"] = arrays["scales"]["reach"]
    scales["age"] = np.minimum(scales["count"] // WINDOW, PATIENCE)
    scales["least"] = scales["average"] - scales["radius"]
    scales["most"] = scales["average"] + scales["radius"]
    totals["negative"] = True  # for all that is known
    totals["heaviest"] = totals["weight"] / max(totals["rows"][0], 1)
    totals["weight"] -= totals["heaviest"]
    arrays["scales"], arrays["totals"], arrays["uses"] = scales, totals, np.maximum(scales["count"], 1.0)
    arrays["class_counts"] = np.zeros(MAX_CLASSES if schema["task"] == "classification" else 0)
    _shorten_slots(names["slots"], arrays["hashes"], schema, keys or [])


def _shorten_slots(slots: list[str], hashes: RecArray, schema: Json, keys: list[str]) -> None:
    """Long levels and keys were kept whole. A key's own slot is named `by=key` or `by=key*slot`."""
    by = schema["options"]["by"]
    known = {f"{by}={key}" for key in keys}
    for slot, name in enumerate(slots):
        if _shortened([name]) == [name]:
            continue
        stars = (at for at, letter in enumerate(name) if letter == "*" and name[:at] in known)
        cut = next(stars, None)
        parts = []
        for part in [name] if cut is None else [name[:cut], name[cut + 1 :]]:
            column, equals, level = part.partition("=")
            parts.append(column + equals + _shortened([level])[0])
        slots[slot], own = "*".join(parts), hashing.hash_names(parts)
        hashes[slot] = own[0] if cut is None else hashing.hash_pairs(own[:1], own[1:])[0]


def _shortened(names: list[str]) -> list[str]:
    return list(normalise.shortened(Levels.of(names)).text().to_pylist())


def _features_from_1(names: Json, inputs: Json) -> None:
    """No key had given way, and lags were of the run's own expressions."""
    names["keys"] = _shortened(names["keys"])
    names["held"] = [(key, index, 0) for index, key in enumerate(names["keys"])]
    target = inputs["schema"]["options"]["target"]
    names["levels"] = {name: it if name == target else _shortened(it) for name, it in names["levels"].items()}
    lags = Intake(msgspec.convert(inputs, Inputs)).features.lags
    names["lagged"] = lags and lags.columns


def _learner_from_1(arrays: Arrays, prefix: str, described: Json) -> None:
    """The perceptron has gained a lane for the mean of its weights."""
    lanes = arrays[f"{prefix}/shares"].shape[1]
    if described["kind"] == "perceptron":
        lanes = 1 if described["raw"] else 2
        for name in section(arrays, prefix).keys() - {"shares", "recent"}:
            arrays[f"{prefix}/{name}"] = arrays[f"{prefix}/{name}"].repeat(lanes, axis=-1)
        arrays[f"{prefix}/lag"] = np.zeros_like(arrays[f"{prefix}/weights"])
        arrays[f"{prefix}/rows"] = np.ones(1)
    _mixer_from_1(arrays, prefix, lanes)


def _mixer_from_1(arrays: Arrays, prefix: str, forecasters: int) -> None:
    """A new forecaster starts without a share, and nothing is stacked yet."""
    for name, blank in Mixer(forecasters, False, False).state.items():
        old, new = arrays.get(f"{prefix}/{name}"), np.zeros_like(blank)
        if old is not None:
            new[tuple(map(slice, old.shape))] = old
        arrays[f"{prefix}/{name}"] = new


def _pad_forecasts(arrays: Arrays, model: str, more: int) -> None:
    """A waiting row takes a new forecaster to have said what the last one did."""
    if (name := f"late/held/forecasts:{model}") in arrays:
        arrays[name] = np.pad(arrays[name], [(0, 0), (0, 0), (0, more)], "edge")


def _bands_from_errors(sums: RecArray, scales: RecArray) -> Arrays:
    """Each model's mean error so far, in deviations of the label, serves until there is more to go on."""
    bands = quantiles.init(len(sums), capacity(len(scales)), len(BOUNDS))
    with np.errstate(all="ignore"):
        errors = sums["second"] / np.maximum(sums["rows"], 1) / np.sqrt(scales["variance"][0])
    known = (errors > 0) & np.isfinite(errors)
    bands["weights"][known, 0, 0] = np.log(errors[known])
    bands["learnt"][known] = quantiles.FEWEST_ROWS
    return bands | {"levels": np.array(BOUNDS), "arrived": np.zeros(1)}


def _held_from_1(arrays: Arrays) -> None:
    """Waiting rows were kept as they are encoded, with all forecasts beside them."""
    old = _taken_out(arrays, "late/held")
    entries, sizes = old["entries"], old["rows"]["stop"] - old["rows"]["start"]
    owners = np.arange(len(sizes)).repeat(sizes)
    entries, owners = entries[entries["slot"] != 0], owners[entries["slot"] != 0]
    places = np.zeros(len(entries), PLACE)
    places["slot"], places["to_shared"] = entries["slot"], entries["twin"]
    places["code"] = np.where(entries["level"], entries["raw"], 0)
    is_number = ~entries["level"] & (entries["twin"] == 0)
    rows = np.zeros(len(sizes), [("y", "f8"), ("due", "f8"), *HELD.descr])
    rows["y"], rows["given"], rows["due"] = old["rows"]["y"], old["rows"]["given"], old["due"]
    rows["entries"], rows["numbers"] = sizes - 1, np.bincount(owners[is_number], minlength=len(sizes))
    forecasts = {name: array for name, array in old.items() if name.startswith("forecasts:")}
    held = {"tickets": old["tickets"], "rows": rows, "places": places, "numbers": entries["raw"][is_number]}
    arrays |= nested(
        late=nested(held=held | nested(forecasts=forecasts | {"tickets": old["tickets"].copy()}))
    )


def _join_from_1(state: Json, arrays: Arrays) -> None:
    """Each side was JSON of `[id, [a row's number or a label's y, since]]`."""
    totals = {"clock": state["late"]["clock"] or -math.inf} | state["late"]["totals"]
    arrays["late/state"] = np.array([tuple(totals.values())], [(name, "f8") for name in totals])
    for side, field in (("rows", "ticket"), ("labels", "y")):
        waiting = msgspec.json.decode(arrays.pop(f"late/{side}").data)
        items = np.zeros(len(waiting), _ITEM_OF_2)
        items["state"] = _WAITS
        items["since"] = [since for _, (_, since) in waiting]
        items[field] = [value for _, (value, _) in waiting]
        arrays[f"late/{side}/items"] = items
        arrays[f"late/{side}/ids"] = hashing.hash_names([name for name, _ in waiting])


# From format 2 to 3, in which the timeline alone knows when labels are due


def _run_from_2(manifest: Json, arrays: Arrays) -> None:
    state, late = manifest["state"], manifest["recipe"].pop("late")
    manifest["recipe"]["inputs"]["late"] = late
    state["classes"], state["arrived"] = state["encoder"].pop("classes"), state["counts"].pop("arrived")
    _features_from_2(state["features"], arrays, manifest["recipe"]["inputs"])
    arrays["repeats/fingerprints"] = np.zeros(0, np.uint64)
    arrays["scores/detectors"] = _recast(arrays["scores/detectors"], drift.DETECTOR)
    _scores_from_2(
        state["scores"], arrays, manifest["recipe"]["inputs"]["schema"]["task"] == "classification"
    )
    state["scores"]["rises"], arrays["hours"] = {}, np.full(1, np.nan)
    _models_from_2(arrays, arrays["encoder/scales"].view(SCALE))
    for i, described in enumerate(manifest["models"].values()):
        _lms_from_2(arrays, f"model/learner{i}", described)
    held, timeline = _taken_out(arrays, "late/held"), _taken_out(arrays, "late")
    if not held:
        return
    held["seqs"], held["forecasts/seqs"] = held.pop("tickets"), held.pop("forecasts/tickets")
    old, held["rows"] = held["rows"], _recast(held["rows"], HELD)
    if "tenure" in (old.dtype.names or ()):
        held["rows"]["generation"] = old["tenure"]
    pending = np.zeros(len(old), PENDING)
    pending["seq"], pending["y"], pending["due"] = held["seqs"], old["y"], old["due"]
    if "next" in timeline:
        timeline = {"clock": _clock_from_2(timeline["clock"])}
        if isinstance(rows_or_seconds(late["delay"]), int):
            pending["due"] = np.inf
        timeline["pending"] = pending
    else:
        _join_from_2(timeline)
        if late.get("label_time"):
            timeline["pending"] = pending[~np.isnan(pending["due"])]
    arrays |= nested(held=held, timeline=timeline)


def _scores_from_2(names: Json, arrays: Arrays, of_classes: bool) -> None:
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
    arrays |= nested(scores={"sums": _recast(old, tally.SUMS), "weighed": weighed, "curves": curves})
    arrays["baselines"] = arrays["baselines"] * np.where(
        np.arange(len(arrays["baselines"])) == 1, 1.0, weight
    )
    for marks in names["joined"].values():  # a challenger's log loss is compared from now on
        now = dict(zip(names["series"], summed(weighed).tolist(), strict=True))
        for other, (_, *rest) in now.items():
            rows, loss = marks.get(other, (0.0, 0.0))
            marks[other] = [[rows, weight * rows, weight * loss], *rest]


def _models_from_2(arrays: Arrays, scales: RecArray) -> None:
    """The stale copies are given the present scales. A stored mix gets its fixed start with the next."""
    for name in list(arrays):
        part, _, last = name.rpartition("/")
        if part.endswith("/copy") and last in Learner.tables:
            arrays[name] = high_halves(arrays[name])
        elif part.endswith("/stored") and last == "recent":
            arrays[name] = arrays[name][:-1]  # without its leaning
        elif part.endswith("_bands") and last == "learnt":
            arrays[f"{part}/swings"] = np.zeros((len(arrays[name]), 4))
    if before := _taken_out(arrays, "model/staleness"):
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


def _lms_from_2(arrays: Arrays, prefix: str, described: Json) -> None:
    """Its lanes' constants have become part of its state. Numbers had those that classes still have."""
    if described["kind"] == "lms":
        lms = Lms(rate=described["rate"], raw=described["raw"])
        arrays[f"{prefix}/lanes"] = lms.table(Dimensions(slots=1, classes=2))


def _clock_from_2(old: RecArray) -> RecArray:
    """No record is known to have agreed with it, so one that had leapt for good is soon set right."""
    new = clock.started()
    for name in {"clock", "longest", "ignored"} & set(old.dtype.names):
        new[name] = old[name]
    new["longest"] = np.minimum(new["longest"], clock.FIRST_LEAP / clock.YOUNG_LEAP)
    new["steps"] = clock.YOUNG_LEAP * (new["longest"] > 0)
    return new


def _join_from_2(timeline: Arrays) -> None:
    """One record held all the state, and a row without a label held the default."""
    old, state, held, live = timeline["state"], join_arrays.started(), holding.started(), liveness.started()
    timeline |= {"state": state, "holding": held, "liveness": live}
    timeline["clock"] = _clock_from_2(timeline.get("clock", old))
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
        new = timeline[f"{side}/items"] = _recast(items, ITEM)
        new["seq"] = items["ticket"]
        if side == "rows":
            new["known"] = items["state"] == _LABELLED
            new["y"] = np.where(new["known"], items["y"], np.nan)


def _keys_from_2(manifest: Json, arrays: Arrays) -> None:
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


def _fitted_from_2(manifest: Json, arrays: Arrays) -> None:
    """One that `compare` saved had its run's delay, and only its windows and lags knew what waited."""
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
    waiting = _features_from_2(features, arrays, inputs)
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


def _features_from_2(names: Json, arrays: Arrays, inputs: Json) -> RecArray:
    """Windows kept their own copy of each waiting label, and of when it was due. Return one such copy."""
    found: RecArray = np.zeros(0)
    windows = Intake(msgspec.convert(inputs, Inputs)).features.windows
    names |= {"last_used": [0] * len(names["held"]), "dropped": [], "keyed_rows": 0, "absence": (0.0, 0)}
    if not windows:
        if "features/rings" in arrays:
            arrays["features/clock"] = clock.started()
            arrays["features/clock"]["clock"] = arrays["features/rings"][:, :, 0].max() or -math.inf
        return found
    arrays["features/clock"] = _clock_from_2(arrays.pop("features/windows/clock"))
    label = Column(inputs["schema"]["options"]["target"])
    of_labels = {str(window) for window in windows.windows if window.argument == label}
    for i, name in enumerate(names["windows"]["names"]):
        old = arrays.pop(f"features/windows/{i}/waiting")
        if name in of_labels:
            found = old[old["ticket"] >= 0]
            waiting = arrays[f"features/windows/{i}/waiting"] = _recast(found, WAITING)
            waiting["seq"] = found["ticket"]
    return found


def _taken_out(arrays: Arrays, prefix: str) -> Arrays:
    part = section(arrays, prefix)
    for name in part:
        del arrays[f"{prefix}/{name}"]
    return part


def _recast(array: RecArray, dtype: np.dtype[Any]) -> RecArray:
    """Fields are matched by name, and new ones are 0."""
    found = np.zeros(len(array), dtype)
    for name in set(dtype.names or ()) & set(array.dtype.names):
        found[name] = array[name]
    return found
