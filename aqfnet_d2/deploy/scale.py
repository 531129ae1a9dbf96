"""Tells whether a large frame shows the training scenes in more pixels, or more ground at the same resolution.

A zoom is how many of the frame's pixels make one of a training image's. The model is the judge: it is surest of its
objects at the zoom where they have the sizes that it was trained on.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from aqfnet_d2.detections import Detections
from aqfnet_d2.pictures import Frame

logger = logging.getLogger(__name__)

LARGE_BEYOND = 1.6  # Times a training image's longer side.
_LARGEST_ZOOM = 12.0
_MOST_PROBES = 16  # Windows of one frame at one zoom.
_MOST_FRAMES = 8  # Probed for one kind of frame.
_ENOUGH_EVIDENCE, _CLEAR_LEAD = 3.0, 1.3
_BETWEEN = 0.6  # The weight of a zoom that is neither reading, but between them.
_SOFT = 0.16  # A frame with less fine detail than this has been enlarged.
_SAMPLE_SIDE = 768

Window = tuple[int, int, int, int]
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
        zooms, is_soft = self._zooms(frame.size), _fine_detail(frame) < _SOFT
        probes = self._evidence[frame.size, is_soft]
        if len(probes) < _MOST_FRAMES and not _is_clear(probes):
            probes.append(np.array([self._evidence_at(frame, zoom, is_end) for zoom, is_end in zooms.items()]))
        leaning = np.linspace(0, 0.01, len(zooms)) * (1 if is_soft else -1)  # Decides where nothing is found.
        zoom = list(zooms)[int((np.sum(probes, 0) + leaning).argmax())]
        if (frame.size, zoom) not in self._said:
            self._said.add((frame.size, zoom))
            reading = (
                "more ground, so it is tiled" if zoom == 1 else f"objects {zoom:.2g} times as large, so it is reduced"
            )
            name, (height, width) = frame.name or "The image", frame.size
            logger.info(
                f"{name} is {width}×{height}. Beside the training images it shows {reading}. --tile overrides this."
            )
        return zoom

    def _zooms(self, size: tuple[int, int]) -> dict[float, bool]:
        """From 1 up, with whether each is one of the two readings."""
        whole = max(size) / max(self.trained_on)
        between = {zoom: False for zoom in (2.0, 4.0, 8.0) if 1.4 * zoom < whole}
        return {1.0: True} | between | ({whole: True} if whole <= _LARGEST_ZOOM else {})

    def _evidence_at(self, frame: Frame, zoom: float, is_end: bool) -> float:
        """About how many sure objects the whole frame has at this zoom."""
        sides = np.minimum(
            frame.size, max(self.trained_on) * zoom if zoom > 1 and is_end else np.multiply(self.trained_on, zoom)
        )
        height, width = np.round(sides).astype(int).tolist()
        corners = [
            (x, y)
            for y in range(0, frame.size[0] - height + 1, height)
            for x in range(0, frame.size[1] - width + 1, width)
        ]
        probed = [corners[index] for index in np.random.default_rng(0).permutation(len(corners))[:_MOST_PROBES]]
        found = self.look(frame, [(x, y, x + width, y + height) for x, y in sorted(probed, key=lambda c: c[1])], zoom)
        sureness = (np.concatenate([part.scores for part in found]) - self.threshold).clip(0) / (1.001 - self.threshold)
        share_seen = len(probed) * height * width / (frame.size[0] * frame.size[1])
        return float(sureness.sum()) / share_seen * (1 if is_end else _BETWEEN)


def _is_clear(probes: list[np.ndarray]) -> bool:
    if not probes:
        return False
    *_, second, best = 0, *np.sort(np.sum(probes, 0))
    return bool(best >= _ENOUGH_EVIDENCE and best >= _CLEAR_LEAD * second)


def _fine_detail(frame: Frame) -> float:
    """What is lost by halving the frame's middle, as a share of what is lost by reducing it eight times."""
    height, width = (min(side, _SAMPLE_SIDE) for side in frame.size)
    x, y = (frame.size[1] - width) // 2, (frame.size[0] - height) // 2
    grey = cv2.cvtColor(frame.cut((x, y, x + width, y + height)), cv2.COLOR_BGR2GRAY).astype(np.float32)

    def lost(factor: int) -> float:
        reduced = cv2.resize(grey, (max(1, width // factor), max(1, height // factor)), interpolation=cv2.INTER_AREA)
        return float(np.std(grey - cv2.resize(reduced, (width, height), interpolation=cv2.INTER_CUBIC)))

    return lost(2) / max(lost(8), 1e-6)
