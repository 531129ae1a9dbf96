"""D-FINE's augmentation, with every geometric step folded into one resampling."""

from collections.abc import Sequence

import cv2
import numpy as np

from aqfnet_d2.data.colour import random_colour_matrix
from aqfnet_d2.data.moment import Moment
from aqfnet_d2.data.windows import crop_at_object, iou_crop, render, rescaled


class Augmentation:
    """Each argument without a unit is a probability.

    The strong steps are colour, zooming out by up to `max_zoom_out`, the IoU crop, and scale jitter within
    `jitter_range`. They run for the share `strong` of the run, or for `strong_epochs` if that is given. Jitter happens
    inside the fixed input, so that every batch has one shape. Flips and mosaics run to the end.

    Args:
        grids: a mosaic has one of these numbers of panes along each side.
        rare_classes: a crop is made at an object with a chance of its class's count to the minus this power.
    """

    def __init__(
        self,
        *,
        colour: float,
        zoom_out: float,
        max_zoom_out: float,
        crop: float,
        jitter: float,
        jitter_range: Sequence[float],
        flip: float,
        strong: float = 0.9,
        strong_epochs: float | None = None,
        mosaic: float = 0.0,
        grids: Sequence[int] = (2,),
        rare_classes: float = 0.0,
    ) -> None:
        self.strong = strong
        self.strong_epochs = strong_epochs
        self.colour = colour
        self.zoom_out = zoom_out
        self.max_zoom_out = max_zoom_out
        self.crop = crop
        self.jitter = jitter
        self.jitter_range = jitter_range[0], jitter_range[1]
        self.flip = flip
        self.mosaic = mosaic
        self.grids = list(grids)
        self.rare_classes = rare_classes

    def is_strong(self, moment: Moment) -> bool:
        return moment.share < moment.share_at(self.strong_epochs, self.strong)

    def panes(self, height: int, width: int, rng: np.random.Generator) -> list[tuple[int, int, int, int]]:
        """The parts of an input, as x1, y1, x2, y2, that each show one window: the whole, or a mosaic's panes."""
        grid = self.grids[rng.integers(len(self.grids))] if rng.random() < self.mosaic else 1
        xs, ys = ([side * step // grid for step in range(grid + 1)] for side in (width, height))
        return [(xs[column], ys[row], xs[column + 1], ys[row + 1]) for row in range(grid) for column in range(grid)]

    def __call__(
        self,
        picture: np.ndarray,
        boxes: np.ndarray,
        appeal: np.ndarray,
        canvas: np.ndarray,
        scale: float | None,
        strong: bool,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draw a BGR picture onto a black RGB canvas. Returns the boxes there, and which of them are still objects.

        The canvas shows the whole picture or, with a `scale`, a crop that is enlarged by that much. `appeal` is each
        box's chance of being cropped at, and 0 for a box that is a region and no object.
        """
        window = np.array([0.0, 0.0, picture.shape[1], picture.shape[0]])
        zoom = rng.uniform(*self.jitter_range) if strong and rng.random() < self.jitter else 1.0
        if scale is not None:
            sides = canvas.shape[1] / (scale * zoom), canvas.shape[0] / (scale * zoom)
            window = crop_at_object(picture.shape[1::-1], sides, boxes, appeal, rng)
        if strong and rng.random() < self.zoom_out:
            window = rescaled(window, rng.uniform(1, self.max_zoom_out), rng)
        if strong and rng.random() < self.crop:
            window = iou_crop(window, boxes[appeal > 0], rng)
        if scale is None and zoom != 1:
            window = rescaled(window, 1 / zoom, rng)
        colour = None
        if strong and rng.random() < self.colour:
            colour = random_colour_matrix(np.array(cv2.mean(picture[::32, ::32])[2::-1]), rng)

        moved, kept = self._move(boxes.reshape(-1, 2, 2), *render(picture, window, canvas, colour))
        if rng.random() < self.flip:
            cv2.flip(canvas, 1, dst=canvas)
            moved[:, :, 0] = canvas.shape[1] - moved[:, ::-1, 0]
        return moved.reshape(-1, 4), kept & (appeal > 0)

    def _move(self, corners: np.ndarray, source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Boxes (N, 2, 2) from the picture's part `source` (2, 2) to the canvas's `target`, and which are in view."""
        whole = (corners - source[0]) * ((target[1] - target[0]) / np.maximum(source[1] - source[0], 1)) + target[0]
        moved = np.minimum(np.maximum(whole, target[0]), target[1])
        centres, sides = (whole[:, 0] + whole[:, 1]) / 2, moved[:, 1] - moved[:, 0]
        return moved, ((centres > target[0]) & (centres < target[1]) & (sides >= 1)).all(1)
