"""A validation split for data that comes without one."""

import hashlib
import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from aqfnet_d2.datasets.records import Split
from aqfnet_d2.errors import InputError

SHARE = 0.1


def hold_out(split: Split, seed: int = 0) -> tuple[Split, Split]:
    """Train and val. Files with identical content go to one side, since a copy in train would flatter the score."""
    sizes = [os.path.getsize(record.file_name) for record in split.records]
    repeats = Counter(sizes)
    copies = defaultdict(list)
    for index, (record, size) in enumerate(zip(split.records, sizes, strict=True)):
        digest = hashlib.sha256(Path(record.file_name).read_bytes()).digest() if repeats[size] > 1 else None
        copies[size, digest].append(index)
    groups = list(copies.values())
    if len(groups) < 2:
        raise InputError(f"{split.name}: training needs at least two different images, so that one can be held out")

    chosen = np.random.default_rng(seed).permutation(len(groups))[: max(1, round(SHARE * len(groups)))]
    held = {index for group in chosen for index in groups[group]}
    train = [record for index, record in enumerate(split.records) if index not in held]
    val = [record for index, record in enumerate(split.records) if index in held]
    return replace(split, records=train), replace(split, name=f"{split.name}, held out", records=val)
