"""Self-contained HTML and KML from templates. Everything that is filled in is escaped."""

import base64
import re
from pathlib import Path

import jinja2

from aqfnet_d2.files import write_text

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def write_page(template: str, path: Path, **values: object) -> None:
    write_text(path, _NOT_IN_XML.sub("\ufffd", _TEMPLATES.get_template(template).render(values)))


def data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
