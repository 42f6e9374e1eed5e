"""Which models a run has, and in what order."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from stream_learn.base.errors import InputError
from stream_learn.engine.tasks import Task
from stream_learn.learners.parts.learner import Learner
from stream_learn.learners.registry import BLEND

INCUMBENT = "incumbent"
WITHOUT_INCUMBENT = "without_incumbent"  # what the blend would be in a run that had none


class Lineup(NamedTuple):
    """Shadows come first, so that the last name is always the one that answers."""

    learners: Sequence[str]
    shadows: Collection[str] = ()

    @classmethod
    def of(cls, learners: Mapping[str, Learner]) -> "Lineup":
        return cls(list(learners), [name for name, learner in learners.items() if learner.shadow])

    @property
    def mixed(self) -> list[str]:
        return [name for name in self.learners if name not in self.shadows]

    @property
    def has_blend(self) -> bool:
        return len(self.mixed) > 1

    @property
    def names(self) -> list[str]:
        return [*self.learners, BLEND] if self.has_blend else [*self.learners]


def checked(learners: Mapping[str, Learner], task: Task) -> dict[str, Learner]:
    """The learners, with the shadows first."""
    if learners and all(learner.shadow for learner in learners.values()):
        raise InputError(
            "Every model has shadow=true, so none would answer. Name the others with --model too."
        )
    for name, learner in learners.items():
        if task.name not in learner.tasks:
            other = learner.tasks[0]
            raise InputError(
                f"{name} is for {other}, not {task.name}. Choose another model, or --task {other}."
            )
    return dict(sorted(learners.items(), key=lambda item: not item[1].shadow))
