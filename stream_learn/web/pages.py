"""The templates, in which everything is escaped unless it is one of our charts."""

import hashlib
import re
from datetime import UTC, datetime
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from stream_learn.base.grammar import counted, natural
from stream_learn.commands.compare import verdict
from stream_learn.display import tables, wording
from stream_learn.engine.measure import Measure
from stream_learn.schema.names import listed
from stream_learn.web import charts

_LETTERS = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff]+"
_RIGHT_TO_LEFT = re.compile(rf"""({_LETTERS}(?:(?:[ \d_\u200c]+|['"-]){_LETTERS})*\w*)""")
_JOINT = re.compile(r"(?<=[_=*/.])(?=[^\W\d])")


def text(words: str) -> Markup:
    """Text with users' names in it. It keeps its order, and a long name breaks at its joints.

    >>> print(text("<a_b> = \u05d0/2"))
    &lt;a_<wbr>b&gt; = <bdi>\u05d0</bdi>/2
    """
    pieces = _RIGHT_TO_LEFT.split(wording.harmless(words))
    return Markup().join(
        Markup("<bdi>{}</bdi>").format(piece) if i % 2 else Markup("<wbr>").join(_JOINT.split(piece))
        for i, piece in enumerate(pieces)
    )


def moment(when: float | str) -> Markup:
    """Of seconds since 1970, or of ISO 8601.

    >>> print(moment(86400))
    <time datetime="1970-01-02T00:00:00Z">1970-01-02 00:00:00 UTC</time>
    """
    at = datetime.fromisoformat(when) if isinstance(when, str) else datetime.fromtimestamp(when, UTC)
    return Markup(f'<time datetime="{at:%Y-%m-%dT%H:%M:%SZ}">{at:%Y-%m-%d %H:%M:%S} UTC</time>')


def anchor(name: str) -> str:
    """For the id of a part with this name. It is the same in every snapshot, so that the part stays."""
    return hashlib.sha256(name.encode()).hexdigest()[:12]


_templates = Environment(
    loader=PackageLoader("stream_learn.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {"charts": charts, "tables": tables, "evidence": verdict.evidence, "Measure": Measure}
_templates.filters |= {it.__name__: it for it in (text, moment, anchor, counted, listed)} | {
    name: getattr(wording, name)
    for name in ("figure", "gap", "measure", "size", "summands", "provisos", "introduced")
}
_templates.filters["in_order"] = lambda names: sorted(names, key=natural)


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)
