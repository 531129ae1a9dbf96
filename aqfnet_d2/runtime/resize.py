"""The one way images are resized, in training and in prediction."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from aqfnet_d2.errors import InputError

_STRIDE = 32
MAX_INPUT_SIDE = 8192
_MAX_NATIVE_PIXELS = 9_000_000  # Holds a 4K frame. Attention between queries grows as the square of the area.


def network_size(size: int | Sequence[int]) -> tuple[int, int]:
    """A side, or (height, width), rounded up to the network's stride."""
    sides = [size, size] if isinstance(size, int) else list(size) if isinstance(size, Sequence) else []
    if len(sides) != 2 or not all(isinstance(side, int) and 0 < side <= MAX_INPUT_SIDE for side in sides):
        raise InputError(f"input size {size}: give one side or [height, width], in pixels, up to {MAX_INPUT_SIDE}")
    height, width = (math.ceil(side / _STRIDE) * _STRIDE for side in sides)
    return height, width


class Framing(NamedTuple):
    """The size at which the network sees a frame: `size`; or the frame's own times `scale`, if there is one."""

    size: tuple[int, int]
    scale: float | None = None

    def __call__(self, height: int, width: int) -> tuple[int, int]:
        if self.scale is None:
            return self.size
        scale = min(self.scale, math.sqrt(_MAX_NATIVE_PIXELS / (height * width)), MAX_INPUT_SIDE / max(height, width))
        return network_size([max(1, round(side * scale / _STRIDE)) * _STRIDE for side in (height, width)])


def resize(image: Tensor, size: tuple[int, int]) -> Tensor:
    """Stretch a uint8 (3, H, W) image. Antialiasing keeps tiny objects from falling between the samples."""
    if image.shape[1:] == size:
        return image
    if image.is_cpu:
        return F.interpolate(image[None], size, mode="bilinear", antialias=True)[0]
    return F.interpolate(image[None].float(), size, mode="bilinear", antialias=True)[0].round().to(torch.uint8)


def resize_batch(images: Sequence[Tensor], size: tuple[int, int], device: torch.device, bgr: bool) -> Tensor:
    """uint8 (3, H, W) images of any sizes to one RGB batch. None is padded: padding would enter every global pool."""
    batch = torch.stack([resize(image.to(device, non_blocking=True), size) for image in images])
    return batch.flip(1) if bgr else batch


def pad_batch(images: Sequence[Tensor], sizes: Sequence[tuple[int, int]], device: torch.device, bgr: bool) -> Tensor:
    """For training: each image at its own size, in the top left corner of a black RGB batch."""
    batch = torch.zeros(len(images), 3, *map(max, zip(*sizes, strict=True)), dtype=torch.uint8, device=device)
    for place, image, (height, width) in zip(batch, images, sizes, strict=True):
        place[:, :height, :width] = resize_batch([image], (height, width), device, bgr)[0]
    return batch


def resize_runs(
    images: Sequence[Tensor], sizes: Sequence[tuple[int, int]], device: torch.device, bgr: bool
) -> Iterator[Tensor]:
    """One batch for each run of images that are to have the same size."""
    for size, run in groupby(zip(images, sizes, strict=True), lambda pair: pair[1]):
        yield resize_batch([image for image, _ in run], size, device, bgr)
