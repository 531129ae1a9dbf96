"""Recognises an image by its content, wherever it has been moved or copied to."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

_PIECES, _PIECE_BYTES = 8, 1 << 14


def fingerprints(paths: Iterable[str | Path]) -> np.ndarray:
    """(N,) int64. Nothing about an image can be recovered from its number."""
    return np.array([fingerprint(path) for path in paths], dtype=np.int64)


def fingerprint(path: str | Path) -> int:
    """Of the file's size and of pieces from all through it, so that a large set takes a moment."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            digest = hashlib.blake2b(str(size).encode(), digest_size=8)
            for start in range(0, size, max(_PIECE_BYTES, size // _PIECES)):
                digest.update(os.pread(file.fileno(), _PIECE_BYTES, start))
    except OSError:  # Reported when the image is read.
        digest = hashlib.blake2b(os.fsencode(path), digest_size=8)
    return int.from_bytes(digest.digest(), signed=True)
