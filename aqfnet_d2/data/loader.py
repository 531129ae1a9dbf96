"""Training batches. Each is a function of the seed and the moment, so resuming needs no loader state."""

import shutil
import signal
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
import torch
from detectron2.utils import comm
from torch.utils.data import DataLoader, Dataset

from aqfnet_d2.concurrency import core_count
from aqfnet_d2.data.augmentation import Augmentation
from aqfnet_d2.data.batch import Batch
from aqfnet_d2.data.cache import ImageCache
from aqfnet_d2.data.moment import Moment
from aqfnet_d2.data.stock import apply_stock
from aqfnet_d2.datasets.records import Record
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.boxes import from_corners
from aqfnet_d2.modeling.structures import Targets
from aqfnet_d2.runtime.resize import Framing

_ORDER, _AUGMENTATION = 0, 1  # Keep the random streams apart.
_IMAGES_PER_INPUT = 4  # A finer mosaic takes several crops of each, so that a set too large to cache stays quick.
_BATCHES_PER_WORKER = 3  # In shared memory at once: two waiting and one being made.
_REGION = -1  # In place of a class.


class TrainLoader(Dataset[Batch]):
    """`batch_size` is the total over all devices. `workers` is per device, and `cache_gb` per machine.

    By default a GPU gets up to 8 workers and a CPU none, and the cache may take a quarter of the machine's memory.
    `augmentations` are Detectron2's, for each finished input.
    """

    def __init__(
        self,
        *,
        records: Sequence[Record],
        framing: Framing,
        seed: int,
        batch_size: int,
        augmentation: Augmentation,
        augmentations: Sequence[Any] = (),
        workers: int | None = None,
        cache_gb: float | None = None,
    ) -> None:
        devices = comm.get_world_size()
        if batch_size < 1 or batch_size % devices:
            raise InputError(f"dataloader.train.batch_size={batch_size} must be a multiple of the {devices} device(s)")
        self.records = records
        self.size, self.scale = framing
        self.seed = seed
        self.batch_size = batch_size
        self.augmentation = augmentation
        self.augmentations = augmentations
        self.workers = workers
        self.steps_per_epoch = steps_per_epoch(len(records), batch_size)
        self.positions = np.arange(batch_size).reshape(devices, -1)[comm.get_rank()].tolist()
        budget = _memory() / 4 if cache_gb is None else cache_gb * 1e9
        self.cache = ImageCache(records, int(budget / comm.get_local_size()))

        counts = np.bincount(np.concatenate([record.classes for record in records]))
        self.class_appeal = np.append(counts.clip(1) ** -float(augmentation.rare_classes), 0.0)  # Last, a region's.
        image_appeal = [self.class_appeal[r.classes].sum() if augmentation.rare_classes else 1.0 for r in records]
        self.image_chances = np.cumsum(image_appeal)

    def __getitem__(self, moment: Moment) -> Batch:
        epoch, step = divmod(moment.iteration, self.steps_per_epoch)
        order = np.random.default_rng([self.seed, _ORDER, epoch]).permutation(len(self.records))
        images, damaged, labels = np.zeros((len(self.positions), *self.size, 3), np.uint8), list[str](), []
        for canvas, position in zip(images, self.positions, strict=True):
            rng = np.random.default_rng([self.seed, _AUGMENTATION, moment.iteration, position])
            index = order[(step * self.batch_size + position) % len(order)]
            labels.append(self._fill(canvas, index, self.augmentation.is_strong(moment), rng, damaged))
        return Batch(torch.from_numpy(images).permute(0, 3, 1, 2), self._targets(labels), damaged)

    def _fill(
        self, canvas: np.ndarray, index: int, strong: bool, rng: np.random.Generator, damaged: list[str]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws one input from image `index` and, in a mosaic, from others. Returns its boxes and classes."""
        panes = self.augmentation.panes(*self.size, rng)
        others = self.image_chances.searchsorted(rng.random(_IMAGES_PER_INPUT - 1) * self.image_chances[-1])
        all_boxes, all_classes = [np.zeros((0, 4))], [np.zeros(0, np.int64)]
        for turn, image in enumerate([index, *others][: len(panes)]):
            try:
                picture, record = self.cache[image], self.records[image]
            except InputError as error:
                damaged.append(str(error))
                continue
            boxes = np.concatenate([record.boxes, record.ignored])
            classes = np.append(np.where(record.crowd, _REGION, record.classes), np.full(len(record.ignored), _REGION))
            appeal = self.class_appeal[classes]
            for x1, y1, x2, y2 in panes[turn::_IMAGES_PER_INPUT]:
                moved, kept = self.augmentation(picture, boxes, appeal, canvas[y1:y2, x1:x2], self.scale, strong, rng)
                all_boxes.append(moved + (x1, y1, x1, y1))
                all_classes.append(np.where(kept, classes, _REGION))
        boxes, classes = _in_view(np.concatenate(all_boxes), np.concatenate(all_classes))
        if self.augmentations:
            return _in_view(apply_stock(self.augmentations, canvas, boxes, rng), classes)
        return boxes, classes

    def _targets(self, labels: list[tuple[np.ndarray, np.ndarray]]) -> Targets:
        images = np.repeat(np.arange(len(labels)), [len(classes) for _, classes in labels])
        corners, classes = (np.concatenate(field) for field in zip(*labels, strict=True))
        corners, is_object = corners / (self.size[::-1] * 2), classes != _REGION
        return Targets(
            boxes=from_corners(torch.from_numpy(corners[is_object]).float()).numpy(),
            classes=classes[is_object],
            counts=np.bincount(images[is_object], minlength=len(labels)),
            ignored=corners[~is_object],
            ignored_images=images[~is_object],
        )

    def batches(self, moments: Iterable[Moment], device: torch.device) -> Iterator[Batch]:
        on_gpu = device.type == "cuda"
        workers = (self._workers_that_fit() if on_gpu else 0) if self.workers is None else self.workers
        return iter(
            DataLoader(
                self,
                batch_size=None,
                sampler=moments,
                num_workers=workers,
                collate_fn=_as_it_is,
                pin_memory=on_gpu,
                generator=torch.Generator(),  # Leaves torch's own random stream as a resumed run would find it.
                worker_init_fn=_start_worker,
                multiprocessing_context="fork" if workers else None,  # The cache is inherited.
            )
        )

    def _workers_that_fit(self) -> int:
        """Workers hand batches over in shared memory, of which a container may have only 64 MB."""
        each = _BATCHES_PER_WORKER * len(self.positions) * 3 * self.size[0] * self.size[1]
        return min(8, min(core_count(), shutil.disk_usage("/dev/shm").free // each) // comm.get_local_size())


def steps_per_epoch(images: int, batch_size: int) -> int:
    return max(1, images // batch_size)


def _in_view(boxes: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shows = (boxes[:, 2:] - boxes[:, :2] >= 1).all(1)
    return boxes[shows], classes[shows]


def _memory() -> int:
    """The machine's, or the container's share of it."""
    machine, container = psutil.virtual_memory().total, Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else "max"
    return machine if limit == "max" else min(machine, int(limit))


def _as_it_is(batch: Any) -> Any:
    return batch


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The trainer finishes its step and saves first.
