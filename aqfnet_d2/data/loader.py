"""Training batches. Each is a function of the seed and the iteration, so resuming needs no loader state."""

import os
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from detectron2.utils import comm
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from aqfnet_d2.data.augmentation import Augmentation
from aqfnet_d2.data.cache import ImageCache
from aqfnet_d2.datasets.records import Record
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.boxes import from_corners
from aqfnet_d2.modeling.resize import Framing
from aqfnet_d2.modeling.structures import Targets

_ORDER, _AUGMENTATION = 0, 1  # Keep the random streams apart.


class Batch(NamedTuple):
    images: Tensor  # (B, 3, H, W) uint8 RGB, channels last
    targets: Targets
    damaged: list[str]  # Why images were left black and empty.


class TrainLoader(Dataset[Batch]):
    """`batch_size` is the total over all devices. `workers` is per device, and `cache_gb` per machine.

    By default a GPU gets up to 8 workers and a CPU none, and the cache may take a quarter of the machine's memory.
    """

    def __init__(
        self,
        *,
        records: Sequence[Record],
        framing: Framing,
        seed: int,
        batch_size: int,
        augmentation: Augmentation,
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
        self.workers = workers
        self.steps_per_epoch = steps_per_epoch(len(records), batch_size)
        self.positions = np.arange(batch_size).reshape(devices, -1)[comm.get_rank()].tolist()
        budget = _memory() / 4 if cache_gb is None else cache_gb * 1e9
        self.cache = ImageCache(records, int(budget / comm.get_local_size()))

    def __getitem__(self, iteration: int) -> Batch:
        epoch, step = divmod(iteration, self.steps_per_epoch)
        order = np.random.default_rng([self.seed, _ORDER, epoch]).permutation(len(self.records))
        images = np.zeros((len(self.positions), *self.size, 3), np.uint8)
        boxes, classes, counts, damaged = [], [], [], []
        for canvas, position in zip(images, self.positions, strict=True):
            rng = np.random.default_rng([self.seed, _AUGMENTATION, iteration, position])
            index = order[(step * self.batch_size + position) % len(order)]
            counts.append(0)
            for x1, y1, x2, y2 in self.augmentation.panes(*self.size, rng):
                try:
                    moved, kinds = self._draw(index, canvas[y1:y2, x1:x2], iteration / self.steps_per_epoch, rng)
                except InputError as error:
                    damaged.append(str(error))
                    moved, kinds = np.zeros((0, 4)), np.zeros(0, np.int64)
                boxes.append(moved + [x1, y1, x1, y1])
                classes.append(kinds)
                counts[-1] += len(kinds)
                index = rng.integers(len(order))  # A mosaic's other panes show any images.

        corners = torch.from_numpy(np.concatenate(boxes) / (self.size[::-1] * 2)).float()
        targets = Targets(from_corners(corners).numpy(), np.concatenate(classes), np.array(counts))
        return Batch(torch.from_numpy(images).permute(0, 3, 1, 2), targets, damaged)

    def _draw(
        self, index: int, canvas: np.ndarray, epoch: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        record = self.records[index]
        boxes, classes = record.boxes[~record.crowd], record.classes[~record.crowd]
        moved, kept = self.augmentation(self.cache[index], boxes, canvas, self.scale, epoch, rng)
        return moved[kept], classes[kept]

    def batches(self, start: int, stop: int, device: torch.device) -> Iterator[Batch]:
        on_gpu = device.type == "cuda"
        workers = self.workers
        if workers is None:
            workers = min(8, len(os.sched_getaffinity(0)) // comm.get_local_size()) if on_gpu else 0
        return iter(
            DataLoader(
                self,
                batch_size=None,
                sampler=range(start, stop),
                num_workers=workers,
                collate_fn=_as_it_is,
                pin_memory=on_gpu,
                generator=torch.Generator(),  # Leaves torch's own random stream as a resumed run would find it.
                worker_init_fn=_start_worker,
                multiprocessing_context="fork" if workers else None,  # The cache is inherited.
            )
        )


def steps_per_epoch(images: int, batch_size: int) -> int:
    return max(1, images // batch_size)


def _memory() -> int:
    """The machine's, or the container's share of it."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    container = Path("/sys/fs/cgroup/memory.max")
    limit = container.read_text().strip() if container.exists() else "max"
    return machine if limit == "max" else min(machine, int(limit))


def _as_it_is(batch: Any) -> Any:
    return batch


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The trainer finishes its step and saves first.
