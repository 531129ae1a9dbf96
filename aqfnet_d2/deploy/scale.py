"""Tells whether a large frame shows the training scenes in more pixels, or more ground at the same resolution.

A zoom is how many of the frame's pixels make one of a training image's. The model is the judge: it is surest of its
objects at the zoom where they have the sizes that it was trained on.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from aqfnet_d2.detections import Detections
from aqfnet_d2.pictures import Frame

logger = logging.getLogger(__name__)

LARGE_BEYOND = 1.6  # Times a training image's longer side.
_LARGEST_ZOOM = 12.0
_MOST_PROBES = 16  # Windows of one frame at zoom 1, and fewer of the larger ones.
_MOST_FRAMES = 8  # Probed for one kind of frame.
_ENOUGH_EVIDENCE, _CLEAR_LEAD = 2.0, 1.3
_BETWEEN = 0.6  # The weight of a zoom that is neither reading, but between them.
_SOFT = 0.2  # A frame with less fine detail than this has been enlarged.
_SOFT_AT_FULL_SIZE = 0.2
_SAMPLE_SIDE, _SAMPLE_ROWS = 3000, 64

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
        if len(probes) < _MOST_FRAMES and not _is_clear(probes, _ENOUGH_EVIDENCE / (4 if is_soft else 1)):
            probes.append(np.array([self._evidence_at(frame, zoom, is_end, is_soft) for zoom, is_end in zooms.items()]))
        leaning = np.linspace(0, 0.01, len(zooms)) * (1 if is_soft else -1)  # Decides where nothing is found.
        # The many tiles of an enlarged frame add up to some false evidence.
        weights = [_SOFT_AT_FULL_SIZE if is_soft and zoom == 1 else 1 for zoom in zooms]
        zoom = list(zooms)[int((np.sum(probes, 0) * weights + leaning).argmax())]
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

    def _evidence_at(self, frame: Frame, zoom: float, is_end: bool, is_soft: bool) -> float:
        """About how many sure objects the whole frame has at this zoom. A soft frame needs less proof."""
        sides = np.minimum(
            frame.size, max(self.trained_on) * zoom if zoom > 1 and is_end else np.multiply(self.trained_on, zoom)
        )
        height, width = np.round(sides).astype(int).tolist()
        corners = [
            (x, y)
            for y in range(0, frame.size[0] - height + 1, height)
            for x in range(0, frame.size[1] - width + 1, width)
        ]
        most = max(1, int(_MOST_PROBES / zoom / (4 if is_soft else 1)))
        probed = [corners[index] for index in np.random.default_rng(0).permutation(len(corners))[:most]]
        found = self.look(frame, [(x, y, x + width, y + height) for x, y in sorted(probed, key=lambda c: c[1])], zoom)
        sureness = (np.concatenate([part.scores for part in found]) - self.threshold).clip(0) / (1.001 - self.threshold)
        share_seen = len(probed) * height * width / (frame.size[0] * frame.size[1])
        return float((sureness**2).sum()) / share_seen * (1 if is_end else _BETWEEN)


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
