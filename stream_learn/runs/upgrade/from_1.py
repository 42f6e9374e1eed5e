"""From format 1 to 2."""

import math
import re
import uuid

import msgspec
import numpy as np

from stream_learn.base import hashing
from stream_learn.base.arrays import Arrays, RecArray, capacity, nested, section
from stream_learn.data.prediction import BOUNDS
from stream_learn.data.rows import Levels
from stream_learn.encoding.encoder import MAX_CLASSES
from stream_learn.encoding.scaling import PATIENCE, SCALE, TOTALS, WINDOW
from stream_learn.engine.intake import Intake
from stream_learn.engine.recipe import Inputs
from stream_learn.engine.scoring import coverage
from stream_learn.engine.waiting.held import HELD, PLACE
from stream_learn.mixing import quantiles
from stream_learn.mixing.mixer import Mixer
from stream_learn.runs.upgrade.editing import Json, recast, taken_out
from stream_learn.schema import normalise

_ITEM_OF_2 = np.dtype([("since", "f8"), ("y", "f8"), ("ticket", "i8"), ("state", "i8")])
_WAITS = 1  # its state


def upgrade_run(manifest: Json, arrays: Arrays, address: str) -> None:
    recipe, state, models = manifest["recipe"], manifest["state"], manifest["models"]
    schema = recipe["inputs"]["schema"]
    folder = re.sub(r"(/partitions/\d+)?/(snapshots/[^/]+|origin\.npz)$", "", address)
    manifest["trail"]["id"] = uuid.uuid5(uuid.NAMESPACE_URL, f"{folder}/origin.npz").hex
    recipe["quantiles"], state["quantiles"], state["shadows"] = [], [], []

    encoder = taken_out(arrays, "encoder")
    upgrade_encoder(state["encoder"], encoder, schema, state["features"]["keys"])
    arrays |= nested(encoder=encoder)
    upgrade_features(state["features"], recipe["inputs"])

    for i, described in enumerate(models.values()):
        described["shadow"] = False
        upgrade_learner(arrays, f"model/learner{i}", described)
        if described["kind"] == "perceptron" and not described["raw"]:
            _pad_forecasts(arrays, list(models)[i], 1)
    if len(models) > 1:  # the blend has gained the baselines
        _upgrade_mixer(arrays, "model/blend", len(models) + 1)
        _pad_forecasts(arrays, "blend", 1)

    state["scores"]["joined"] = {}
    arrays["scores/bands"] = np.zeros(len(arrays["scores/sums"]), coverage.SUMS)
    arrays["scores/quantiles"] = np.zeros(0)
    if schema["task"] == "regression":
        bands = _bands_from_errors(arrays["scores/sums"][:-2], encoder["scales"])
        arrays |= nested(model=nested(fresh_bands=bands, stored_bands=bands))
    if "late/held/rows" in arrays:
        _upgrade_held(arrays)
    if "late/clock" in arrays:
        arrays["late/clock"] = arrays["late/clock"].view([("clock", "f8")])
    if "late/rows" in arrays:
        _upgrade_join(state, arrays)


def upgrade_encoder(names: Json, arrays: Arrays, schema: Json, keys: list[str] | None = None) -> None:
    scales, totals = recast(arrays["scales"], SCALE), recast(arrays["totals"], TOTALS)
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


def upgrade_features(names: Json, inputs: Json) -> None:
    """No key had given way, and lags were of the run's own expressions."""
    names["keys"] = _shortened(names["keys"])
    names["held"] = [(key, index, 0) for index, key in enumerate(names["keys"])]
    target = inputs["schema"]["options"]["target"]
    names["levels"] = {name: it if name == target else _shortened(it) for name, it in names["levels"].items()}
    lags = Intake(msgspec.convert(inputs, Inputs)).features.lags
    names["lagged"] = lags and lags.columns


def upgrade_learner(arrays: Arrays, prefix: str, described: Json) -> None:
    """The perceptron has gained a lane for the mean of its weights."""
    lanes = arrays[f"{prefix}/shares"].shape[1]
    if described["kind"] == "perceptron":
        lanes = 1 if described["raw"] else 2
        for name in section(arrays, prefix).keys() - {"shares", "recent"}:
            arrays[f"{prefix}/{name}"] = arrays[f"{prefix}/{name}"].repeat(lanes, axis=-1)
        arrays[f"{prefix}/lag"] = np.zeros_like(arrays[f"{prefix}/weights"])
        arrays[f"{prefix}/rows"] = np.ones(1)
    _upgrade_mixer(arrays, prefix, lanes)


def _upgrade_mixer(arrays: Arrays, prefix: str, forecasters: int) -> None:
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


def _upgrade_held(arrays: Arrays) -> None:
    """Waiting rows were kept as they are encoded, with all forecasts beside them."""
    old = taken_out(arrays, "late/held")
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


def _upgrade_join(state: Json, arrays: Arrays) -> None:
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
