"""The frames behind the paths that a user names: images, folders and videos."""

import logging
import os
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count, groupby
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from tqdm import tqdm

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.deploy.predictor import Predictor
from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError
from aqfnet_d2.listing import Listing
from aqfnet_d2.pictures import IMAGE_SUFFIXES, read_picture
from aqfnet_d2.pictures.frame import memory_weight

logger = logging.getLogger(__name__)

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".avi", ".mkv", ".m4v", ".mpg", ".mpeg", ".webm"})


class Frame(NamedTuple):
    path: Path
    name: str  # The path below the folder that holds all the inputs.
    picture: np.ndarray
    number: int | None = None  # In a video, from 0.
    rate: float = 0.0  # A video's frames a second.


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


class Inputs:
    """Files that cannot be read are named in the log, listed in `failures`, and skipped.

    `skip` is a folder of earlier results that a search of the folders above it passes over.
    """

    def __init__(self, paths: Sequence[str | Path], videos: bool = True, skip: Path | None = None) -> None:
        suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES if videos else IMAGE_SUFFIXES
        roots = [Path(os.path.abspath(path)) for path in paths]
        files = []
        for root, given in zip(roots, paths, strict=True):
            if not root.exists():
                raise InputError(f"{given}: no such file or folder")
            (listing := Listing()).add_folder(root) if root.is_dir() else None
            found = [file for file in listing.files if file.suffix.lower() in suffixes] if root.is_dir() else [root]
            if skip and not root.resolve().is_relative_to(skip.resolve()):
                found = [file for file in found if not file.resolve().is_relative_to(skip.resolve())]
            files += found
        if not files:
            raise InputError(f"{', '.join(map(str, paths))}: no images{' or videos' * videos} found")
        top = os.path.commonpath([root if root.is_dir() else root.parent for root in roots])
        # A name that is not UTF-8 could not be written to JSON.
        self.names = {file: os.fsencode(file.relative_to(top)).decode(errors="backslashreplace") for file in files}
        self.failures: list[str] = []

    def detect(self, predictor: Predictor) -> Iterator[tuple[Frame, Detections]]:
        """With a progress bar. Frames are decoded on other threads while the network runs."""
        waiting: deque[Frame] = deque()  # `itertools.tee` would hold on to dozens of frames.

        def pictures() -> Iterator[np.ndarray]:
            for frame in self.frames(2 * predictor.batch_size):
                waiting.append(frame)
                yield frame.picture

        total = sum(_frame_count(file) for file in self.names)
        for _, found in tqdm(predictor.detect(pictures()), total=total, unit="frame", disable=None):
            yield waiting.popleft(), found

    def frames(self, ahead: int) -> Iterator[Frame]:
        for video, files in groupby(self.names, is_video):
            if video:
                for file in files:
                    yield from self._video_frames(file)
            else:
                yield from filter(None, map_ahead(self._image_frame, files, ahead, memory_weight))

    def _image_frame(self, file: Path) -> Frame | None:
        try:
            return Frame(file, self.names[file], read_picture(file))
        except InputError as error:
            self._fail(str(error))
            return None

    def _video_frames(self, file: Path) -> Iterator[Frame]:
        capture = _open_video(file)
        rate, promised = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
        for number, (good, picture) in enumerate(map_ahead(lambda _: capture.read(), count(), 4, threads=1)):
            if not good:
                if number == 0:
                    self._fail(f"{file}: not a readable video")
                elif number < 0.9 * promised:  # Some containers only estimate their length.
                    self._fail(f"{file}: damaged after frame {number} of {promised:.0f}")
                return
            yield Frame(file, self.names[file], picture, number, rate)

    def _fail(self, message: str) -> None:
        self.failures.append(message)
        logger.warning(f"Skipping {message}")


def _open_video(file: Path) -> cv2.VideoCapture:
    return cv2.VideoCapture(os.fsencode(file), cv2.CAP_FFMPEG)  # type: ignore[call-overload]


def _frame_count(file: Path) -> int:
    return max(1, int(_open_video(file).get(cv2.CAP_PROP_FRAME_COUNT))) if is_video(file) else 1
