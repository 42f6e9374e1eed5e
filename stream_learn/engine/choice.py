"""Which engine a recipe means, and how it answers once it is stored."""

from collections.abc import Mapping

from stream_learn.engine.engine import Engine
from stream_learn.engine.ensemble import Ensemble
from stream_learn.engine.online import OnlineModel
from stream_learn.engine.predictor import Answering
from stream_learn.engine.recipe import Recipe
from stream_learn.learners.parts.learner import Learner


def engine_of(recipe: Recipe, learners: Mapping[str, Learner]) -> Engine:
    if recipe.inputs.schema.task == "anomaly":
        from stream_learn.engine.anomalies.engine import AnomalyEngine

        return AnomalyEngine(recipe)
    if recipe.inputs.schema.incumbent:
        from stream_learn.engine.trial.engine import TrialEngine

        return TrialEngine(recipe, learners)
    if recipe.inputs.horizon is None:
        return Engine(recipe, learners)
    from stream_learn.engine.forecasting.engine import ForecastEngine

    return ForecastEngine(recipe, learners)


def answering(ensemble: Ensemble, name: str, *, fresh: bool) -> Answering:
    if ensemble.task.name != "anomaly":
        return OnlineModel(ensemble, name, fresh)
    from stream_learn.engine.anomalies.stored import StoredDetector

    return StoredDetector(ensemble.engines, fresh=fresh)
