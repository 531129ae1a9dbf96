"""Detectron2's own loaders and augmentations, in our training loop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np
from detectron2.data import transforms
from torch import Tensor

from aqfnet_d2.data.batch import Batch
from aqfnet_d2.modeling.structures import Targets


class StockLoader:
    """Any iterable of Detectron2's lists of dicts. It keeps its own order, so a resumed run does not repeat it."""

    def __init__(
        self,
        lists: Iterable[list[dict[str, Any]]],
        collate: Callable[[list[dict[str, Any]]], tuple[Tensor, Targets]],
        batch_size: int,
    ) -> None:
        self.lists = lists
        self.collate = collate
        self.batch_size = batch_size

    def batches(self, moments: Iterable[object], device: object) -> Iterator[Batch]:
        while True:  # One that ends starts again.
            for inputs in self.lists:
                yield Batch(*self.collate(inputs), [])


def apply_stock(
    augmentations: Sequence[Any], canvas: np.ndarray, boxes: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Changes a finished RGB input in place, and returns its boxes. The input keeps its size."""
    sample = transforms.AugInput(canvas[:, :, ::-1].copy(), boxes=boxes)
    # They draw from NumPy's global stream, which has to follow the iteration if a resumed run is to repeat them.
    outside = np.random.get_state()
    np.random.seed(rng.integers(2**32))
    try:
        transforms.AugmentationList(list(augmentations))(sample)
    finally:
        np.random.set_state(outside)
    size = np.array(canvas.shape[1::-1])
    canvas[:] = cv2.resize(np.ascontiguousarray(sample.image), tuple(size), interpolation=cv2.INTER_AREA)[:, :, ::-1]
    return (sample.boxes.reshape(-1, 2, 2) * size / sample.image.shape[1::-1]).clip(0, size).reshape(-1, 4)
