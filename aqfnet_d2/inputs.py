"""The frames behind the paths that a user names: images, folders and videos."""

import logging
import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.errors import InputError
from aqfnet_d2.listing import Ledger, Listing
from aqfnet_d2.pictures import IMAGE_SUFFIXES, Frame, open_frame
from aqfnet_d2.pictures.frame import memory_weight
from aqfnet_d2.pictures.header import UNSUPPORTED_SUFFIXES, VIDEO_SUFFIXES, GitLfsPointer

logger = logging.getLogger(__name__)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


class Inputs:
    """`names` has each file to read, with its path below the folder that holds them all.

    Files that cannot be read are named in the log, listed in `failures`, and skipped.
    """

    def __init__(self, paths: Sequence[str | Path], videos: bool = True) -> None:
        suffixes = IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES | (VIDEO_SUFFIXES if videos else set())
        roots = [Path(os.path.abspath(path)) for path in paths]
        self.listing, files = Listing(), []
        for root, given in zip(roots, paths, strict=True):
            if not root.exists():
                raise InputError(f"{given}: no such file or folder")
            listed = len(self.listing.files)
            self.listing.add_folder(root) if root.is_dir() else self.listing.files.append(root)
            files += [file for file in self.listing.files[listed:] if file == root or file.suffix.lower() in suffixes]
        self.top = Path(os.path.commonpath([root if root.is_dir() else root.parent for root in roots]))
        # A name that is not UTF-8 could not be written to JSON.
        self.names = {file: os.fsencode(file.relative_to(self.top)).decode(errors="backslashreplace") for file in files}
        self.failures: list[str] = []
        self._notes: set[str] = set()
        if not files:
            raise InputError(f"{', '.join(map(str, paths))}: no images{' or videos' * videos}. {self.ledger.totals}")

    @property
    def ledger(self) -> Ledger:
        def reason(file: Path) -> str:
            return "not reached" if file in self.names else "a video" if is_video(file) else "not a picture"

        return self.listing.ledger(self.top, reason)

    def frame_count(self) -> int:
        """As the files state it."""
        if not any(map(is_video, self.names)):
            return len(self.names)
        from aqfnet_d2.pictures.video import frame_count  # PyAV takes a while to import.

        return sum(frame_count(file) if is_video(file) else 1 for file in self.names)

    def frames(self, ahead: int) -> Iterator[Frame]:
        """In order. Up to `ahead` are decoded on other threads while the caller works."""
        for video, files in groupby(self.names, is_video):
            if video:
                for file in files:
                    yield from self._video_frames(file, ahead)
            else:
                yield from filter(None, map_ahead(self._image_frame, files, ahead, memory_weight))

    def _image_frame(self, file: Path) -> Frame | None:
        try:
            if file.suffix.lower() in UNSUPPORTED_SUFFIXES:
                raise InputError(f"{file}: {file.suffix} files are not read; convert it to TIFF or JPEG")
            frame = open_frame(file)
        except InputError as error:
            self._fail(file, error)
            return None
        frame.name = self.names[file]
        self.listing.use(file, "image")
        if frame.note and frame.note not in self._notes:
            self._notes.add(frame.note)
            logger.info(f"{frame.name}, and any like it: {frame.note}")
        return frame

    def _video_frames(self, file: Path, ahead: int) -> Iterator[Frame]:
        from aqfnet_d2.pictures.video import video_frames

        decoded = video_frames(file)
        self.listing.use(file, "video")
        try:
            for frame in map_ahead(lambda _: next(decoded, None), iter(int, 1), ahead, threads=1):
                if frame is None:
                    return
                frame.name = self.names[file]
                yield frame
        except InputError as error:
            self._fail(file, error)

    def _fail(self, file: Path, error: InputError) -> None:
        is_pointer = isinstance(error, GitLfsPointer)  # Then all the files are, and one line says it.
        is_repeat = is_pointer and "a Git LFS pointer" in self.listing.reasons.values()
        self.listing.leave(file, "a Git LFS pointer" if is_pointer else "unreadable")
        self.failures.append(str(error))
        if not is_repeat:
            logger.warning(f"Skipping {error}")
