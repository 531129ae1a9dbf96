"""Reading and writing video, through PyAV."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from aqfnet_d2.errors import InputError
from aqfnet_d2.pictures.frame import Frame

_TICK = Fraction(1, 90_000)
_MISSING_SECONDS = 0.5  # With a tenth of the length: what a file may fall short of its stated one.
_UNSTATED_RATE = 25


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    # With no protocol allowed, a playlist under a video's name cannot reach other files or addresses.
    with path.open("rb") as file, av.open(_Unnamed(file), options={"protocol_whitelist": "none"}) as container:
        if not container.streams.video:
            raise InputError(f"{path}: not a readable video")
        yield container


class _Unnamed:
    """A file without its name, which PyAV would want in UTF-8."""

    def __init__(self, file: Any) -> None:
        self.read, self.write, self.seek, self.tell = file.read, file.write, file.seek, file.tell


def frame_count(path: Path) -> int:
    """As the file states it, for a progress bar."""
    try:
        with _opened(path) as container:
            stream = container.streams.video[0]
            return max(1, stream.frames or round((container.duration or 0) / av.time_base * (stream.average_rate or 0)))
    except (av.FFmpegError, OSError, InputError):
        return 1


def video_frames(path: Path) -> Iterator[Frame]:
    """Upright frames with their times. If the file is cut short, an error follows those that it holds."""
    count, end = 0, 0.0
    try:
        with _opened(path) as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_type = "AUTO"
            rate = float(stream.average_rate or _UNSTATED_RATE)
            start = float((stream.start_time or 0) * stream.time_base)
            for decoded in container.decode(stream):
                is_wide_grey = decoded.format.name.startswith("gray1")
                pixels = decoded.to_ndarray(format="gray16le" if is_wide_grey else "bgr24")
                frame = Frame(np.rot90(pixels, round(decoded.rotation / 90)))
                frame.path, frame.number = path, count
                frame.seconds = count / rate if decoded.time is None else decoded.time - start
                count, end = count + 1, frame.seconds + float((decoded.duration or 0) * stream.time_base or 1 / rate)
                yield frame
            promised = 0.0 if count == stream.frames else _stated_seconds(container, stream)
    except (av.FFmpegError, OSError) as error:
        cause = f"damaged after frame {count}" if count else "not a readable video"
        raise InputError(f"{path}: {cause}") from error
    if not count:
        raise InputError(f"{path}: not a readable video")
    if end < 0.9 * promised - _MISSING_SECONDS:
        raise InputError(f"{path}: damaged after frame {count}, at {end:.1f} of {promised:.1f} s")


def _stated_seconds(container: Any, stream: Any) -> float:
    """The picture's length. The container's may be that of a longer sound track."""
    if stream.duration:
        return float(stream.duration * stream.time_base)
    return 0.0 if container.streams.audio else (container.duration or 0) / av.time_base


class VideoWriter:
    """H.264 in MP4, as browsers play it, with each frame at its own time."""

    def __init__(self, path: Path, size: tuple[int, int], shown_as: Path) -> None:
        self.shown_as = shown_as
        self.last_tick = -1
        with self._as_input_errors():
            self.file = path.open("w+b")
            self.container = av.open(_Unnamed(self.file), "w", "mp4")
            self.stream: Any = self.container.add_stream("h264", options={"preset": "veryfast", "crf": "20"})
            codec = self.stream.codec_context
            codec.height, codec.width = (side + side % 2 for side in size)  # Its colour is half size.
            codec.pix_fmt, codec.time_base, self.stream.time_base = "yuv420p", _TICK, _TICK
            codec.max_b_frames = 0  # With them, MP4 misstates the length of an uneven video.

    def write(self, picture: np.ndarray, seconds: float) -> None:
        even = np.pad(picture, [(0, picture.shape[0] % 2), (0, picture.shape[1] % 2), (0, 0)], "edge")
        frame = av.VideoFrame.from_ndarray(even, "bgr24")
        frame.pts = self.last_tick = max(round(seconds / _TICK), self.last_tick + 1)
        frame.time_base = _TICK
        with self._as_input_errors():
            self.container.mux(self.stream.encode(frame))

    def close(self) -> None:
        with self._as_input_errors(), self.file:
            self.container.mux(self.stream.encode())
            self.container.close()
            self.file.flush()
            os.fsync(self.file.fileno())

    @contextmanager
    def _as_input_errors(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"cannot write {self.shown_as}: {error.strerror}") from error
