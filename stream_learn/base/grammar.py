"""Counts and names, as people say and sort them."""

import re


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "held-out row")
    ('1 row', '1,200 held-out rows')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def natural(name: str) -> list[str | tuple[int, str]]:
    """A key for sorting.

    >>> sorted(["h10", "H3", "h2", "7"], key=natural)
    ['7', 'h2', 'H3', 'h10']
    """
    parts = re.split("0*([0-9]+)", name.casefold())
    return [(len(part), part) if i % 2 else part for i, part in enumerate(parts)]
