"""Decoded images, shared between the loader's processes, within a memory budget."""

import mmap
from collections.abc import Sequence

import numpy as np

from aqfnet_d2.datasets.records import Record, read_record


class ImageCache:
    """Keeps the first images that fit in `budget` bytes. An epoch reads each image once: evicting gains nothing."""

    def __init__(self, records: Sequence[Record], budget: int) -> None:
        self.records = records
        ends = np.cumsum([3 * record.width * record.height for record in records])
        self.starts = np.concatenate([[0], ends[ends <= budget]])
        # Anonymous maps are shared with forked workers, take memory only once written, and ignore /dev/shm's size.
        self.pixels = np.frombuffer(mmap.mmap(-1, max(1, int(self.starts[-1]))), np.uint8)
        self.filled = np.frombuffer(mmap.mmap(-1, len(self.starts)), np.bool_)

    def __getitem__(self, index: int) -> np.ndarray:
        """(H, W, 3) BGR, which the caller must not change."""
        record = self.records[index]
        if index >= len(self.starts) - 1:
            return read_record(record)
        slot = self.pixels[self.starts[index] : self.starts[index + 1]].reshape(record.height, record.width, 3)
        if not self.filled[index]:
            slot[:] = read_record(record)
            self.filled[index] = True
        return slot
