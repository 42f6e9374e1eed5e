"""Which loss decides between models. The terminal, the summary, `compare` and both pages all ask here."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

RMSE, ERROR_RATE, LOG_LOSS = "rmse", "error_rate", "log_loss"

_RARE = 9  # a class is rare if another has over so many times its rows. Of two classes, that is under 10%


class Measure(NamedTuple):
    """
    >>> Measure(RMSE).a_loss, Measure(LOG_LOSS, weighted=True).a_loss, Measure(RMSE, weighted=True).key
    ('an RMSE', 'a weighted log loss', 'weighted_rmse')
    """

    name: str
    weighted: bool = False  # whether a row counts by its `--weight` or `--variance`

    @property
    def key(self) -> str:
        """Its name among the scores."""
        return "weighted_" * self.weighted + self.name

    @property
    def words(self) -> str:
        return self.key.replace("_", " ").replace(RMSE, "RMSE")

    @property
    def a_loss(self) -> str:
        return f"{'a' if self.weighted or self.name == LOG_LOSS else 'an'} {self.words}"

    @property
    def power(self) -> float:
        """Of the rows' mean loss, which it is."""
        return 0.5 if self.name == RMSE else 1.0

    @property
    def reason(self) -> str:
        """Why it is not the plain RMSE or error rate, as the end of a sentence."""
        reasons = ["a class is rare"] * (self.name == LOG_LOSS) + ["the rows have weights"] * self.weighted
        return f", since {' and '.join(reasons)}" if reasons else ""

    def described(self) -> dict[str, Any]:
        """For JSON."""
        return {"measure": self.name, "weighted": self.weighted}

    @classmethod
    def of(cls, described: Mapping[str, Any]) -> "Measure":
        return cls(described["measure"], described.get("weighted", False))


def deciding(class_rows: Collection[int], weighted: bool) -> Measure:
    """`class_rows` counts the scored rows of each class, and is empty for numbers.

    Where a class is rare, a model that never names it makes about as few mistakes as any.

    >>> [deciding(rows, False).name for rows in ([], [90, 10], [91, 9], [88, 6, 6], [4] * 26)]
    ['rmse', 'error_rate', 'log_loss', 'log_loss', 'error_rate']
    """
    if not class_rows:
        return Measure(RMSE, weighted)
    rarest = min(class_rows) if len(class_rows) > 1 else 0  # the second has yet to come
    return Measure(LOG_LOSS if max(class_rows) > _RARE * rarest else ERROR_RATE, weighted)
