"""Every batch method by name."""

from collections.abc import Callable, Iterable, Mapping

from stream_learn.data.options import Task
from stream_learn.data.spec import Spec
from stream_learn.offline.gmdh import Gmdh
from stream_learn.offline.job import Job, Method, Request
from stream_learn.offline.ols import Ols

JOBS: dict[str, type[Method]] = {
    "ols": Ols,
    "gmdh": Gmdh,
}


def start(
    spec: Spec,
    task: Task,
    *,
    formula: str | None = None,
    start: Mapping[str, float] | None = None,
    progress: Callable[[str], None] | None = None,
    positive: str | None = None,
    derived: Iterable[str] = (),
) -> Job:
    """Begin a job, having checked all that can be checked without rows. `Request` explains the arguments."""
    tell = progress or (lambda _: None)
    request = Request(spec.kind, task, formula, dict(start or {}), tell, positive, frozenset(derived))
    return spec.build(JOBS).begin(request)
