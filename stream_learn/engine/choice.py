"""Which engine a recipe means."""

from collections.abc import Mapping

from stream_learn.engine.engine import Engine
from stream_learn.engine.recipe import Recipe
from stream_learn.learners.parts.learner import Learner


def engine_of(recipe: Recipe, learners: Mapping[str, Learner]) -> Engine:
    if recipe.inputs.horizon is None:
        return Engine(recipe, learners)
    from stream_learn.engine.forecasting.engine import ForecastEngine

    return ForecastEngine(recipe, learners)
