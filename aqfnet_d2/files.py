"""Writing a file so that a crash or a full disk never leaves half of it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from aqfnet_d2.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A binary file that takes the place of `path` once the block has ended well."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def encode(text: str) -> bytes:
    """As UTF-8. A file name that is not UTF-8 keeps its bytes, as escapes."""
    return text.encode("utf-8", "backslashreplace")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(encode(text))


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, ensure_ascii=False) + "\n")
