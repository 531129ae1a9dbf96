"""An output folder has one owner at a time, and knows which of its files are ours.

A marker in the folder lists what each command wrote there. A later run of that command replaces those files and no
others, and no command reads them as input.
"""

import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from filelock import FileLock, Timeout

from aqfnet_d2.errors import InputError
from aqfnet_d2.files import write_json

MARKER, _LOCK, _STAGE = ".aqfnet-files.json", ".aqfnet-lock", ".aqfnet-partial"
Checksums = dict[str, int | None]  # By path in the folder. None is a file that changes while its command runs.


class OutputFolder:
    """Use `locked` or `staged` to get one."""

    def __init__(self, path: Path, command: str) -> None:
        self.path = path
        self.command = command
        self.stage = path / _STAGE
        self._written = read_marker(path)

    def file(self, name: str) -> Path:
        """Where to write `name`. It takes its real place when the block of `staged` ends well."""
        path = self.stage / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def holds(self, name: str) -> bool:
        """Whether this command wrote the file of that name, and nobody has changed it since."""
        own = self._written.get(self.command, {})
        return name in own and (self.path / name).is_file() and own[name] in (None, _checksum(self.path / name))

    def refuse_overwriting(self, names: Iterable[str]) -> None:
        for name in names:
            if os.path.lexists(self.path / name) and not self.holds(name):
                changed = name in self._written.get(self.command, {})
                whose = "was changed after `aqfnet {}` wrote it" if changed else "was not written by `aqfnet {}`"
                raise InputError(f"{self.path / name} {whose.format(self.command)}: move it, or choose another folder")

    def claim(self, names: Iterable[str]) -> None:
        """Marks files that the command writes in place, as training does."""
        self._mark(self._written.get(self.command, {}) | dict.fromkeys(names))

    def commit(self) -> None:
        """Puts the staged files in place of this command's earlier ones."""
        staged = (file for file in self.stage.rglob("*") if file.is_file())
        fresh: Checksums = {file.relative_to(self.stage).as_posix(): _checksum(file) for file in staged}
        self.refuse_overwriting(fresh)
        earlier = [name for name in self._written.get(self.command, {}) if self.holds(name)]
        self._mark(dict.fromkeys([*earlier, *fresh]))  # So that a crash from here on leaves none of them unowned.
        for name in earlier:
            (self.path / name).unlink()
            with suppress(OSError):  # Up to the first folder that still holds something.
                for folder in PurePosixPath(name).parents[:-1]:
                    (self.path / folder).rmdir()
        for name in fresh:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.stage / name).replace(self.path / name)
        self._mark(fresh)

    def _mark(self, files: Checksums) -> None:
        self._written[self.command] = files
        write_json(self.path / MARKER, self._written)


@contextmanager
def locked(path: str | Path, command: str) -> Iterator[OutputFolder]:
    """Makes the folder if need be, and keeps every other command out of it."""
    path = Path(path)
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path} is in use by another aqfnet command; wait for it, or choose another folder") from None
    except OSError as error:
        raise InputError(f"cannot write to {path}: {error.strerror}") from error
    with lock:
        yield OutputFolder(path, command)


@contextmanager
def staged(path: str | Path, command: str, names: Iterable[str] = ()) -> Iterator[OutputFolder]:
    """A locked folder whose new files replace the old ones together, or not at all.

    `names` are files that will be written, so that a clash with a user's own is refused before the work.
    """
    with locked(path, command) as folder:
        folder.refuse_overwriting(names)
        shutil.rmtree(folder.stage, ignore_errors=True)  # A killed run's.
        try:
            yield folder
            folder.commit()
        except OSError as error:
            if error.filename and not Path(error.filename).is_relative_to(folder.path):
                raise
            raise InputError(f"cannot write to {path}: {error.strerror}") from error
        finally:
            shutil.rmtree(folder.stage, ignore_errors=True)


def read_marker(folder: Path) -> dict[str, Checksums]:
    """Each command's files. A marker may come from elsewhere, so it cannot name any outside its folder."""
    if not (folder / MARKER).is_file():
        return {}
    try:
        content = json.loads((folder / MARKER).read_bytes())
        return {command: {n: v for n, v in files.items() if _is_inside(n)} for command, files in content.items()}
    except (ValueError, AttributeError) as error:
        raise InputError(f"{folder / MARKER}: damaged; delete it, with the results beside it") from error


def _is_inside(name: str) -> bool:
    return not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
