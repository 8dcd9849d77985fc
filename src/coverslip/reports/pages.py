"""Pages from templates. HTML pages escape all text and load nothing from elsewhere."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from coverslip.core.files import write_text


def interval(estimate: Mapping[str, Any], undefined: str = "too few") -> str:
    """Format an estimate as `value (low to high)`."""
    if estimate["value"] is None:
        return undefined
    bounds = (
        "" if estimate["low"] is None else f" ({estimate['low']:.3f} to {estimate['high']:.3f})"
    )
    return f"{estimate['value']:.3f}{bounds}"


def headline(summary: Mapping[str, Any]) -> str:
    """State an evaluation's primary result in a sentence or two."""
    title, where = summary["titles"][summary["primary"]["name"]], summary["evaluated_on"]
    result = interval(summary["primary"], "undefined")
    kind = "test-set" if where == "test" else where
    sentence = f"{title} {result} on {summary['patients']} {kind} patients"
    if not (declined := summary.get("unanswered")):
        return f"{sentence}."
    return (
        f"{sentence}, but {declined['count']} of {summary['units']} {summary['unit']}s got no"
        f" score. With those as wrong, it is {interval(declined, 'undefined')}."
    )


def data_uri(content: bytes, kind: str) -> str:
    """Encode an image as a data URI, to embed it in a page."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def markdown_text(text: object) -> str:
    """Escape text for Markdown, so that it makes no markup, links, mentions or table cells."""
    line = " ".join(str(text).split()).replace("://", ":\u200b//").replace("@", "@\u200b")
    return re.sub(r"([\\`*_\[\]<>|&#~])", r"\\\1", line)


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=jinja2.select_autoescape(),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(headline=headline, interval=interval, md=markdown_text)


def render(template: str, /, **values: Any) -> str:
    """Render a template to text."""
    return _TEMPLATES.get_template(template).render(values)


def write_page(path: Path, template: str, /, **values: Any) -> None:
    """Render a template to a file."""
    write_text(path, render(template, **values))
