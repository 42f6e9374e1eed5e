"""Every online learner, by the name that a model spec gives it."""

import pkgutil
from collections import UserDict
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from stream_learn.base.errors import InputError
from stream_learn.base.spec import BATCH_JOBS, Spec, convert_options
from stream_learn.encoding.encoder import MAX_FEATURES
from stream_learn.learners import river_model
from stream_learn.learners.parts.learner import Learner
from stream_learn.schema.options import TaskName


class _Registry(UserDict[str, Any]):
    """Each value is a learner, or where in this package it is. A run imports only those that it uses."""

    def __getitem__(self, kind: str) -> type[Learner]:
        if isinstance(where := self.data[kind], str):
            self.data[kind] = pkgutil.resolve_name(f"{__package__}.{where}")
        return self.data[kind]

    def kind_of(self, learner: Learner) -> str:
        cls = type(learner)
        where = f"{cls.__module__.removeprefix(f'{__package__}.')}:{cls.__name__}"
        return next(kind for kind, it in self.data.items() if it in (cls, where))


LEARNERS = _Registry(
    lms="lms:Lms",
    rls="rls:Rls",
    perceptron="perceptron:PerceptronLearner",
    logistic="logistic:Logistic",
    svm="svm:Svm",
    mlp="mlp:Mlp",
    trees="trees:Trees",
    fm="fm:Fm",
    gam="gam:Gam",
)

DEFAULTS: dict[TaskName, tuple[str, ...]] = {
    "regression": ("lms", "mlp", "trees", "fm", "gam"),
    "classification": ("perceptron", "logistic", "mlp", "trees", "fm", "gam"),
}

BLEND = "blend"
RIVER = "river"
MAX_MODELS = 16

_RESERVED = (BLEND, "prediction", "y", "id", "partition", "offset", "row")  # columns of a predictions file


def build(models: Iterable[Any], raw: bool = False) -> dict[str, Learner]:
    """Learners by name, from specs, River estimators, or (name, River estimator) pairs."""
    learners: dict[str, Learner] = {}
    for model in models:
        if model == BLEND:
            continue  # several models always have one
        name, learner = _one(model)
        if name in learners or name in _RESERVED or name.startswith("baseline_"):
            raise name_taken(name)
        learners[name] = msgspec.structs.replace(learner, raw=True) if raw else learner
    if len(learners) > MAX_MODELS:
        raise InputError(f"A run has at most {MAX_MODELS} models. Split these over several runs.")
    return learners


def defaults(task: TaskName, raw: bool) -> dict[str, Learner]:
    return build(
        [kind for kind in DEFAULTS.get(task, ()) if not raw or LEARNERS[kind].has_textbook_rule], raw
    )


def name_taken(name: str) -> InputError:
    return InputError(f"The name {name!r} is taken. Give the model another with its name= option.")


def _one(model: Any) -> tuple[str, Learner]:
    if isinstance(model, tuple) and isinstance(model[1], str):
        return model[0], _one(model[1])[1]
    if not isinstance(model, str):
        name, estimator = model if isinstance(model, tuple) else (type(model).__name__, model)
        own = getattr(estimator, "_learner", None)  # one of ours, as a River estimator
        return name, own if isinstance(own, Learner) else river_model.RiverModel.of(estimator)
    if not model.startswith(f"{RIVER}:"):
        spec = Spec.parse(model)
        if spec.kind in BATCH_JOBS:
            raise InputError(
                f"{spec.kind} is a batch job, for fit and compare. Choose from {', '.join(LEARNERS)}."
            )
        return spec.name, spec.build(LEARNERS)
    spec = Spec.parse(":".join(model.removeprefix(f"{RIVER}:").replace(":", ",", 1).split(",", 1)))
    name = spec.kind.rpartition(".")[2] if spec.name == spec.kind else spec.name
    shadow = convert_options({"shadow": spec.options.pop("shadow", False)}, Learner, name).shadow
    learner = river_model.RiverModel.of(river_model.named(spec.kind, spec.options))
    return name, msgspec.structs.replace(learner, shadow=shadow)


def settings_of(models: Iterable[Any]) -> dict[str, Any]:
    """What our own estimators among these ask of the columns, which all models of a run share."""
    unnamed = [model[1] if isinstance(model, tuple) else model for model in models]
    ours = [model for model in unnamed if hasattr(model, "_learner")]
    kinds = {
        kind: [name for it in ours for name in getattr(it._schema.options, kind)]
        for kind in ("categorical", "text")
    }
    caps = {it.max_features for it in ours} - {MAX_FEATURES}
    if len(caps) > 1:
        raise InputError("The models of a run share their features, so give them all the same max_features.")
    cap = {"max_features": caps.pop()} if caps else {}
    return {kind: names for kind, names in kinds.items() if names} | cap


def describe(learner: Learner) -> dict[str, Any]:
    """The learner's kind and every option, as JSON. Storing defaults too lets them change later."""
    if isinstance(learner, river_model.RiverModel):
        settings = {"settings": learner.settings} if learner.settings else {}
        return {"kind": RIVER, "shadow": learner.shadow} | settings
    return {"kind": LEARNERS.kind_of(learner), **msgspec.to_builtins(learner)}


def revive(description: Mapping[str, Any]) -> Learner:
    """The inverse of `describe`."""
    kind = description["kind"]
    if kind not in (RIVER, *LEARNERS):
        raise InputError(
            f"This run has a learner {kind!r}, which is not registered here. Open it where it is."
        )
    return msgspec.convert(description, river_model.RiverModel if kind == RIVER else LEARNERS[kind])
