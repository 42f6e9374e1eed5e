"""What `compare` returns: a dict, which a notebook shows as its report."""

from typing import Any

from markupsafe import Markup

_FRAME = Markup(
    '<iframe title="Comparison" sandbox srcdoc="{}" '
    'style="width: 100%; height: 48rem; border: 0; resize: vertical"></iframe>'
)


class Comparison(dict[str, Any]):
    """The report stands in a sandboxed frame, so neither it nor the notebook can touch the other."""

    page: str | None = None

    def _repr_html_(self) -> str | None:
        return self.page and str(_FRAME.format(self.page))
