"""The table of what became of a run's rows and labels."""

from collections.abc import Mapping

from stream_learn.display.tables import TextTable

_OF_LABELS = {
    "waiting": "rows that wait for their label",
    "labels_waiting": "labels that wait for their row",
    "joined": "rows that met their label",
    "expired": "rows whose wait ended without a label",
    "withheld": "rows dropped while the labels were silent",
    "evicted": "rows dropped past --max-waiting",
    "unmatched": "labels that found no row",
    "late": "labels that came after their row had left",
    "repeated": "labels that came again",
    "corrected": "labels that were corrected",
    "corrected_late": "corrections that came too late",
}


def outcomes(labels: Mapping[str, int], repeated: int, missing_keys: Mapping[str, int]) -> TextTable:
    """Those that have occurred.

    >>> outcomes({"joined": 5, "late": 0}, 0, {"shop": 2}).rows
    [['rows that met their label', 5], ['rows whose shop the joined table lacks', 2]]
    """
    counts = {words: labels.get(name, 0) for name, words in _OF_LABELS.items()}
    counts["rows that came again, and count once"] = repeated
    counts |= {f"rows whose {column} the joined table lacks": it for column, it in missing_keys.items()}
    return TextTable(
        "Rows and labels", ["so far", "count"], [[words, it] for words, it in counts.items() if it]
    )
