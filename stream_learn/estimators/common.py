"""What River's and scikit-learn's estimators ask of an engine in the same way."""

from stream_learn.base.errors import InputError
from stream_learn.encoding.encoder import MAX_CLASSES
from stream_learn.engine.engine import Engine
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.online import OnlineModel
from stream_learn.engine.predictor import Predictor


def predictor_of(engine: Engine, name: str, *, fresh: bool) -> Predictor:
    answers = engine.task.answers(engine.classes, (), engine.recipe.threshold, singled=False)
    return Predictor([engine.intake], OnlineModel(Ensemble([engine]), name, fresh), answers)


def check_class_count(count: int) -> None:
    if count > MAX_CLASSES:
        raise InputError(f"A classifier takes at most {MAX_CLASSES} classes. Is this a regression?")
