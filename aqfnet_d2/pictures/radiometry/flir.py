"""FLIR's radiometric JPEGs, which the XT2 and XTR write too. APP1 segments hold a file of records."""

import struct

import cv2
import numpy as np

from aqfnet_d2.pictures.radiometry.physics import (
    ZERO_CELSIUS,
    Atmosphere,
    Conditions,
    Scene,
    Thermogram,
    surface_radiance,
)

SEGMENT_START = b"FLIR\0"
_SEGMENT_HEADER = 8
_RECORD_HEADER = 32
_COUNTS, _CAMERA = 0x01, 0x20  # Kinds of record.


def read(segments: list[bytes], conditions: Conditions) -> Thermogram:
    records = _records(b"".join(segment[_SEGMENT_HEADER:] for segment in segments))
    camera = records[_CAMERA]

    def fields(layout: str, offset: int) -> tuple[float, ...]:
        return struct.unpack_from(_byte_order(camera) + layout, camera, offset)

    emissivity, distance, reflected, air, window, window_transmission, _, humidity = fields("8f", 0x20)
    humidity *= 100 if humidity <= 1 else 1  # Some cameras write a fraction, and some a percentage.
    scene = Scene(emissivity, distance, humidity, reflected - ZERO_CELSIUS, air - ZERO_CELSIUS).under(conditions)
    dry_1, dry_2, wet_1, wet_2, share = fields("5f", 0x70)
    tau = Atmosphere((dry_1, dry_2), (wet_1, wet_2), share).transmission(scene)
    (r1, b, f), (zero, r2) = fields("3f", 0x58), fields("if", 0x308)

    def signal(kelvin: float) -> float:
        """The camera's own Planck curve."""
        return r1 / (r2 * (np.exp(b / kelvin) - f))

    received = _counts(records[_COUNTS]).astype(np.float64) + zero
    if 0 < window_transmission < 1:
        received = (received - (1 - window_transmission) * signal(window)) / window_transmission
    around = (signal(celsius + ZERO_CELSIUS) for celsius in (scene.reflected, scene.air))
    surface = surface_radiance(received, scene.emissivity, tau, *around)
    return Thermogram((b / np.log(r1 / (r2 * surface) + f) - ZERO_CELSIUS).astype(np.float32), scene)


def _records(content: bytes) -> dict[int, bytes]:
    order = ">" if 100 <= struct.unpack_from(">I", content, 20)[0] < 200 else "<"  # By the format's version.
    index, count = struct.unpack_from(order + "2I", content, 24)
    entries = struct.iter_unpack(order + "H10x2I12x", content[index : index + 32 * count])
    return {kind: content[start : start + length] for kind, start, length in entries if kind in (_COUNTS, _CAMERA)}


def _byte_order(record: bytes) -> str:
    """Each record starts with a 2 in its own order."""
    return "<" if record[0] == 2 else ">"


def _counts(record: bytes) -> np.ndarray:
    order, content = _byte_order(record), record[_RECORD_HEADER:]
    width, height = struct.unpack_from(order + "2H", record, 2)
    if not content.startswith(b"\x89PNG"):
        return np.frombuffer(content, order + "u2", height * width).reshape(height, width)
    counts = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if counts is None:
        raise ValueError("its counts are no PNG")
    # Most cameras write this PNG in the wrong byte order. The right one gives the smoother picture.
    return min(counts, counts.byteswap(), key=lambda option: abs(np.diff(option.astype(int))).mean())
