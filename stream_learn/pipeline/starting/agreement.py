"""Whether a command's settings are those of a stored run. A flag that is left out always agrees."""

from collections.abc import Collection, Mapping
from typing import Any

import msgspec

from stream_learn.engine.recipe import Recipe
from stream_learn.learners import registry
from stream_learn.pipeline.settings import GROUPS, Options, flag_of

_LASTING = ("models", "columns", "features", "late", "start", "files")


def lasting(options: Options) -> dict[str, Any]:
    """The given options that a run keeps for life, as JSON. Its models are described apart."""
    keys = {key for group in _LASTING for key in GROUPS[group].__struct_fields__} - {"model"}
    return _as_json({key: value for key, value in options.given.items() if key in keys})


def differences(manifest: Mapping[str, Any], options: Options, free: Collection[str] = ()) -> list[str]:
    """A few words on each given option, other than the `free` ones, that the run has otherwise."""
    typed, settled = manifest["options"], _settled(manifest)
    found = [
        f"{flag_of(key)} was {_spelt(typed.get(key, settled.get(key))) or 'not set'}"
        for key, value in lasting(options).items()
        if key not in free and value not in (typed.get(key), settled.get(key))
    ]
    if options.models.model and "model" not in free:
        asked = described(options, typed)
        among_inherited = options.start.from_ and asked.keys() <= manifest["models"].keys()
        in_order = sorted(asked, key=lambda name: not asked[name]["shadow"])
        if not among_inherited and in_order != list(manifest["models"]):
            found.append(f"the models were {', '.join(manifest['models'])}")
        found += changed_models(manifest["models"], asked)
    return found


def changes(before: Mapping[str, Any], recipe: Recipe) -> list[str]:
    """A few words on each setting in which a recipe differs from a stored one."""
    old, new = _of_recipe(before), _of_recipe(_as_json(recipe))
    keys = [key for group in _LASTING for key in GROUPS[group].__struct_fields__]
    return [
        f"{flag_of(key)} was {_spelt(old.get(key)) or 'not set'}, and is {_spelt(new[key]) or 'not set'}"
        for key in keys
        if key in new and _spelt(old.get(key)) != _spelt(new[key])
    ]


def described(options: Options, typed: Mapping[str, Any]) -> dict[str, Any]:
    learners = registry.build(options.models.model, options.models.raw or typed.get("raw", False))
    return _as_json({name: registry.describe(learner) for name, learner in learners.items()})


def changed_models(
    stored: Mapping[str, Any], asked: Mapping[str, Any], free: Collection[str] = ()
) -> list[str]:
    """How the models that are in both differ."""
    return [
        f"{name} had {key}={value!s:.300}"
        for name, own in stored.items()
        for key, value in own.items()
        if asked.get(name, {}).get(key, value) != value and key not in free
    ]


def _spelt(value: Any) -> str:
    """A stored option as it would be typed."""
    if value is None or value is False:
        return ""
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _settled(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Every option as the run has it, whether it was typed, inferred or a default."""
    unstored = {
        "raw": False,
        "offset": "earliest",
        "feature": [],
        "join": [],
        "skip": manifest["trail"]["skips"],
    }
    return _of_recipe(manifest["recipe"]) | unstored


def _of_recipe(recipe: Mapping[str, Any]) -> dict[str, Any]:
    inputs = recipe["inputs"]
    own = {"task": inputs["schema"]["task"], "max_keys": inputs["max_keys"]}
    own["incumbent"] = inputs["schema"].get("incumbent") or ""
    own["horizon"] = inputs.get("horizon") and str(inputs["horizon"]["steps"])
    return {**recipe, **inputs["late"], **inputs["files"], **inputs["schema"]["options"], **own}


def _as_json(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))
