"""Joins the page's JavaScript modules into one script, since a page opened from a disk may not import any."""

import re
from collections import Counter
from pathlib import Path

PAGE = Path(__file__).resolve().parent / "page"
_IMPORT = re.compile(r'^import \{[\w\s,]+\} from "(.+)";\n', re.MULTILINE)
_EXPORT = re.compile(r"^export ", re.MULTILINE)
_DECLARATION = re.compile(r"^(?:const|let|class|function|async function) (\w+)", re.MULTILINE)


def bundle(entry: str) -> str:
    """`entry` and all that it imports, each module after those that it needs. They share one scope."""
    sources: dict[Path, str] = {}

    def add(path: Path) -> None:
        if path not in sources:
            source = path.read_text("utf-8")
            for imported in _IMPORT.findall(source):
                add((path.parent / imported).resolve())
            sources[path] = _EXPORT.sub("", _IMPORT.sub("", source))

    add(PAGE / entry)
    script = "\n".join(['"use strict";', *sources.values()])
    if repeated := [name for name, count in Counter(_DECLARATION.findall(script)).items() if count > 1]:
        raise ValueError(f"two of the page's modules declare {', '.join(repeated)}")
    return script
