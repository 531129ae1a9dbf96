"""D-FINE's augmentation, with every geometric step folded into one resampling."""

from collections.abc import Sequence

import cv2
import numpy as np

from aqfnet_d2.data.colour import random_colour_matrix
from aqfnet_d2.data.windows import crop_at_object, holds_centres, iou_crop, render, rescaled


class Augmentation:
    """Each argument without a unit is a probability.

    The strong steps run until `strong_epochs` have passed: colour, zooming out by up to `max_zoom_out`, the IoU crop,
    and scale jitter within `jitter_range`. Jitter happens inside the fixed input, so that every batch has one shape.
    Flips and mosaics run to the end.
    """

    def __init__(
        self,
        *,
        strong_epochs: float,
        colour: float,
        zoom_out: float,
        max_zoom_out: float,
        crop: float,
        jitter: float,
        jitter_range: Sequence[float],
        flip: float,
        mosaic: float = 0.0,
    ) -> None:
        self.strong_epochs = strong_epochs
        self.colour = colour
        self.zoom_out = zoom_out
        self.max_zoom_out = max_zoom_out
        self.crop = crop
        self.jitter = jitter
        self.jitter_range = jitter_range[0], jitter_range[1]
        self.flip = flip
        self.mosaic = mosaic

    def panes(self, height: int, width: int, rng: np.random.Generator) -> list[tuple[int, int, int, int]]:
        """The parts of an input, as x1, y1, x2, y2, that each show one image: the whole, or a mosaic's quarters."""
        if rng.random() >= self.mosaic:
            return [(0, 0, width, height)]
        return [(x, y, x + width // 2, y + height // 2) for y in (0, height // 2) for x in (0, width // 2)]

    def __call__(
        self,
        picture: np.ndarray,
        boxes: np.ndarray,
        canvas: np.ndarray,
        scale: float | None,
        epoch: float,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw a BGR picture onto a black RGB canvas. Returns the boxes there, and which of them are still objects.

        The canvas shows the whole picture or, with a `scale`, a crop that is enlarged by that much.
        """
        window, colour = np.array([0.0, 0.0, *picture.shape[1::-1]]), None
        if scale is not None:
            window = crop_at_object(window, np.array(canvas.shape[1::-1]) / scale, boxes, rng)
        if epoch < self.strong_epochs:
            window = self._choose_window(window, boxes, rng)
            if rng.random() < self.colour:
                colour = random_colour_matrix(picture[::16, ::16, ::-1].mean((0, 1)), rng)

        source, target = render(picture, window, canvas, colour)
        low, high = np.tile(target[:2], 2), np.tile(target[2:], 2)
        stretch = (high - low) / np.tile(source[2:] - source[:2], 2).clip(1)
        moved = ((boxes - np.tile(source[:2], 2)) * stretch + low).clip(low, high)
        kept = holds_centres(window, boxes) & (moved[:, 2:] - moved[:, :2] >= 1).all(1)
        if rng.random() < self.flip:
            cv2.flip(canvas, 1, dst=canvas)
            moved[:, [0, 2]] = canvas.shape[1] - moved[:, [2, 0]]
        return moved, kept

    def _choose_window(self, window: np.ndarray, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if rng.random() < self.zoom_out:
            window = rescaled(window, rng.uniform(1, self.max_zoom_out), rng)
        if rng.random() < self.crop:
            window = iou_crop(window, boxes, rng)
        if rng.random() < self.jitter:
            window = rescaled(window, 1 / rng.uniform(*self.jitter_range), rng)
        return window
