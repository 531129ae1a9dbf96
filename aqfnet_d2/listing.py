"""One listing of a folder, in which every file ends up used, or unused for a stated reason."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from aqfnet_d2.errors import InputError
from aqfnet_d2.output_folder import MARKER, read_marker

MAX_FILES = 3_000_000
_NAMES_SHOWN = 3


@dataclass(frozen=True)
class Ledger:
    used: dict[str, int] = field(default_factory=dict)  # How many files had each role.
    unused: dict[str, list[str]] = field(default_factory=dict)  # The files, by reason.

    @property
    def totals(self) -> str:
        """One line."""
        counts = {reason: len(files) for reason, files in self.unused.items()}
        return f"Files: {_tally('used', self.used)}, {_tally('unused', counts)}"

    def __str__(self) -> str:
        lines = [f"{count:>9,}  used: {role}" for role, count in self.used.items()]
        for reason, files in self.unused.items():
            names = ", ".join(files[:_NAMES_SHOWN]) + ", ..." * (len(files) > _NAMES_SHOWN)
            lines.append(f"{len(files):>9,}  unused: {reason} ({names})")
        return "\n".join(lines)


class Listing:
    """`files` are those on offer, in order. Hidden ones, and what our own commands wrote, are already set aside."""

    def __init__(self) -> None:
        self.files: list[Path] = []
        self.roles: dict[Path, str] = {}
        self.reasons: dict[Path, str] = {}
        self._folders: dict[str, Path] = {}  # By real path.

    def add_folder(self, root: Path) -> None:
        """Lists what is below `root`, through links. A folder is listed once, under the first path that reaches it."""
        ours: dict[Path, str] = {}
        for top, subfolders, names in os.walk(root, onerror=self._note_unreadable, followlinks=True):
            folder, real = Path(top), os.path.realpath(top)
            if real in self._folders:
                subfolders.clear()
                if folder != self._folders[real]:
                    self.leave(folder, "a link to a folder that is listed already")
                continue
            self._folders[real] = folder
            if MARKER in names:
                ours |= {folder / name: command for command, files in read_marker(folder).items() for name in files}
            for name in filter(_is_hidden, subfolders + names):
                self.leave(folder / name, "hidden")
            subfolders[:] = sorted(name for name in subfolders if not _is_hidden(name))
            for file in (folder / name for name in sorted(names) if not _is_hidden(name)):
                if file in ours:
                    self.leave(file, f"written by aqfnet {ours[file]}")
                else:
                    self.files.append(file)
            if len(self.files) > MAX_FILES:
                raise InputError(f"{root}: more than the limit of {MAX_FILES:,} files")

    def use(self, file: Path, role: str) -> None:
        self.roles[file] = role
        self.reasons.pop(file, None)

    def leave(self, file: Path, reason: str) -> None:
        self.reasons[file] = reason
        self.roles.pop(file, None)

    def is_settled(self, file: Path) -> bool:
        return file in self.roles or file in self.reasons

    def ledger(self, root: Path, reason_for: Callable[[Path], str]) -> Ledger:
        """`reason_for` explains each file that nothing has used or left. Names are given from `root` down."""
        reasons = self.reasons | {file: reason_for(file) for file in self.files if not self.is_settled(file)}
        unused = defaultdict(list)
        for file, reason in reasons.items():
            unused[reason].append(str(file).removeprefix(f"{root}{os.sep}"))
        return Ledger(dict(Counter(self.roles.values())), dict(unused))

    def _note_unreadable(self, error: OSError) -> None:
        self.leave(Path(error.filename), f"a folder that cannot be read: {error.strerror}")


def _tally(title: str, counts: dict[str, int]) -> str:
    details = "; ".join(f"{name}: {count:,}" for name, count in counts.items())
    return f"{sum(counts.values()):,} {title}" + f" ({details})" * bool(counts)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "__MACOSX"))
