"""Rows whose names would be markup, or mathematics, if they were not kept as text."""

from tests.comparison.comparing import plane

COLUMN, LEVEL, CLASS = "<script>", "</text></svg><b>$\\x$", '"><b>'


def hostile(classes, n=400):
    names = [CLASS, "_plain", "<img src=x>"][:classes]
    return [
        {
            COLUMN: row["a"],
            "kind": LEVEL if row["b"] > 0 else "&amp;",
            "y": names[int(row["y"] > 1) + int(classes > 2 and row["y"] > 3)] if classes else row["y"],
        }
        for row in plane(n)
    ]
