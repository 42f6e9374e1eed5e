"""The templates, in which everything is escaped unless it is one of our charts."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from stream_learn.web import charts, wording

_templates = Environment(
    loader=PackageLoader("stream_learn.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "charts": charts,
    "weight_rows": wording.weight_rows,
    "importance_rows": wording.importance_rows,
}
_templates.filters |= {
    it.__name__: it for it in (wording.figure, wording.gap, wording.size, wording.summands, wording.provisos)
}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
