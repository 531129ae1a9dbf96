"""Tells whether a large frame shows the training scenes in more pixels, or more ground at the same resolution.

A zoom is how many of the frame's pixels make one of a training image's. The model is the judge: it is surest of its
objects at the zoom where they have the sizes that it was trained on.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product

import numpy as np

from aqfnet_d2.detections import Detections
from aqfnet_d2.pictures import Frame
from aqfnet_d2.pictures.frame import Window

logger = logging.getLogger(__name__)

LARGE_BEYOND = 1.6  # Times a training image's longer side.
_LARGEST_ZOOM = 12.0
_MOST_PROBES = 16  # Windows of one frame at zoom 1, and fewer of the larger ones.
_MOST_FRAMES = 8  # Probed for one kind of frame.
_ENOUGH_EVIDENCE, _CLEAR_LEAD = 2.0, 1.3
_BETWEEN = 0.6  # The weight of a zoom that is neither reading, but between them.
_LEAST_SEEN_BETWEEN = 1.0  # Less may be one lucky window of a frame with few objects.
_SOFT = 0.2  # A frame with less fine detail than this has been enlarged.
_DOUBT_IF_SOFT = 0.25
_SAMPLE_SIDE, _SAMPLE_ROWS = 3000, 64

Look = Callable[[Frame, Iterable[Window], float], Iterator[Detections]]


def is_large(size: tuple[int, int], trained_on: list[int] | None) -> bool:
    return trained_on is not None and max(size) > LARGE_BEYOND * max(trained_on)


class ZoomChooser:
    """For one stream of frames. Those of one size and sharpness share their evidence, so only the first are probed."""

    def __init__(self, look: Look, trained_on: list[int], threshold: float) -> None:
        """`look` runs the model on windows of a frame at a zoom. `threshold` is the score of a likely object."""
        self.look = look
        self.trained_on = trained_on
        self.threshold = threshold
        self._evidence: dict[object, list[np.ndarray]] = defaultdict(list)
        self._said: set[object] = set()

    def __call__(self, frame: Frame) -> float:
        zooms = self._zooms(frame.size)
        is_soft = self._whole_zoom(frame.size) in zooms and _fine_detail(frame) < _SOFT
        doubt = _DOUBT_IF_SOFT if is_soft else 1.0  # How open the question is, and so how much proof it needs.
        probes = self._evidence[frame.size, is_soft]
        if len(probes) < _MOST_FRAMES and not _is_clear(probes, _ENOUGH_EVIDENCE * doubt):
            probes.append(np.array([self._evidence_at(frame, zoom, doubt) for zoom in zooms]))
        leaning = np.linspace(0, 0.01, len(zooms)) * (1 if is_soft else -1)  # Decides where nothing is found.
        zoom = zooms[int((np.sum(probes, 0) + leaning).argmax())]
        self._say(frame, zoom)
        return zoom

    def _whole_zoom(self, size: tuple[int, int]) -> float:
        return max(size) / max(self.trained_on)

    def _zooms(self, size: tuple[int, int]) -> list[float]:
        """The two readings, and some zooms between them."""
        whole = self._whole_zoom(size)
        return [1.0, *(zoom for zoom in (2.0, 4.0, 8.0) if 1.4 * zoom < whole), *[whole] * (whole <= _LARGEST_ZOOM)]

    def _evidence_at(self, frame: Frame, zoom: float, doubt: float) -> float:
        """About how many sure objects the whole frame has at this zoom."""
        is_whole = zoom == self._whole_zoom(frame.size)
        height, width = frame.size if is_whole else np.minimum(frame.size, np.multiply(self.trained_on, int(zoom)))
        windows = _some_windows(frame.size, int(height), int(width), max(1, int(_MOST_PROBES * doubt / zoom)))
        scores = np.concatenate([found.scores for found in self.look(frame, windows, zoom)])
        seen = float((((scores - self.threshold).clip(0) / (1.001 - self.threshold)) ** 2).sum())
        evidence = seen * frame.size[0] * frame.size[1] / (len(windows) * height * width)
        if is_whole:
            return evidence
        if zoom == 1:
            return evidence * doubt  # An enlarged frame's many tiles add up to false evidence.
        return evidence * _BETWEEN if seen >= _LEAST_SEEN_BETWEEN else 0.0

    def _say(self, frame: Frame, zoom: float) -> None:
        if (frame.size, zoom) not in self._said:
            self._said.add((frame.size, zoom))
            shows = (
                "more ground, so it is tiled" if zoom == 1 else f"objects {zoom:.2g} times as large, so it is reduced"
            )
            named = f"{frame.name or 'The image'} is {frame.size[1]}×{frame.size[0]}"
            logger.info(f"{named}. Beside the training images it shows {shows}. --tile overrides this.")


def _some_windows(size: tuple[int, int], height: int, width: int, most: int) -> list[Window]:
    """From top to bottom, as a file is read most quickly."""
    corners = list(product(range(0, size[0] - height + 1, height), range(0, size[1] - width + 1, width)))
    chosen = sorted(corners[index] for index in np.random.default_rng(0).permutation(len(corners))[:most])
    return [(x, y, x + width, y + height) for y, x in chosen]


def _is_clear(probes: list[np.ndarray], enough: float) -> bool:
    if not probes:
        return False
    *_, second, best = 0, *np.sort(np.sum(probes, 0))
    return bool(best >= enough and best >= _CLEAR_LEAD * second)


def _fine_detail(frame: Frame) -> float:
    """How abrupt the strongest edges are over one pixel, as a share of how abrupt they are over four."""
    height, width = (min(side, _SAMPLE_SIDE) for side in frame.size)
    x, y = (frame.size[1] - width) // 2, (frame.size[0] - height) // 2
    rows = frame.cut((x, y, x + width, y + height))[:: max(1, height // _SAMPLE_ROWS), :, 1].astype(np.int16)

    def bend(step: int) -> float:
        bends = abs(rows[:, 2 * step :] - 2 * rows[:, step:-step] + rows[:, : -2 * step]).ravel()
        strongest = max(1, len(bends) // 1000)
        return float(np.partition(bends, -strongest)[-strongest:].mean()) if len(bends) else 0.0

    return bend(1) / max(bend(4), 1)
