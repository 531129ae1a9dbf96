"""The one image reader. Whatever comes in, an upright 8-bit BGR picture (H, W, 3) comes out."""

import math
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image

from aqfnet_d2.errors import InputError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".mpo"})
MAX_PIXELS = 400_000_000
_CLIPPED_PERCENT = 0.01  # At each end: enough for dead pixels, too few to flatten a hot spot.
_NO_DATA_BELOW = -1000  # Colder than absolute zero on any scale; mapping tools fill gaps with -9999 and the like.

if Image.MAX_IMAGE_PIXELS is not None:  # Pillow's own limit would refuse ordinary orthomosaics.
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


def read_header(path: str | Path) -> tuple[int, int, int]:
    """The upright width and height, and the EXIF orientation, without decoding."""
    too_large = InputError(f"{path}: larger than the limit of {MAX_PIXELS // 10**6} megapixels")
    try:
        with Image.open(path) as image:
            width, height = image.size
            # A PNG is decoded whole if it is asked for EXIF that it has not shown. A TIFF's size is upright already.
            orientation = image.getexif().get(ExifTags.Base.Orientation, 1) if "exif" in image.info else 1
    except Image.DecompressionBombError as error:
        raise too_large from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or 'not a readable image'}") from error
    if width * height > MAX_PIXELS:
        raise too_large
    return (height, width, orientation) if orientation in (5, 6, 7, 8) else (width, height, orientation)


def read_image(path: str | Path) -> np.ndarray:
    read_header(path)
    pixels = None
    with suppress(cv2.error):  # It raises for some damage, and returns None for the rest.
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise InputError(f"{path}: the image is damaged")
    return to_picture(pixels)


def to_picture(pixels: np.ndarray) -> np.ndarray:
    """(H, W), (H, W, 1), BGR or BGRA, of any number type. All but uint8 is stretched over the 8-bit range."""
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size or pixels.dtype.kind not in "uif":
        raise InputError(f"an image must be (H, W) or (H, W, 1, 3 or 4) numbers, not {pixels.shape} {pixels.dtype}")
    pixels = np.ascontiguousarray(pixels[:, :, :3])
    if pixels.dtype != np.uint8:
        pixels = _stretch(pixels)
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR) if pixels.shape[2] == 1 else pixels


def _stretch(pixels: np.ndarray) -> np.ndarray:
    values = pixels.astype(np.float32)
    known = np.isfinite(values) & (values > _NO_DATA_BELOW) & (values != 0)
    if not known.any():
        return np.zeros(pixels.shape, np.uint8)
    low, high = np.percentile(values[known], [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT]).tolist()
    if low == high:  # A flat frame with a few hot pixels.
        low, high = float(values.min(where=known, initial=low)), float(values.max(where=known, initial=high))
    np.nan_to_num(values, copy=False, nan=low).clip(low, high, out=values)
    values -= low
    values *= 255 / max(high - low, 1e-12)
    return values.round(out=values).astype(np.uint8)


def load_picture(image: np.ndarray | str | Path) -> np.ndarray:
    if isinstance(image, np.ndarray):
        return to_picture(image)
    if isinstance(image, str | Path):
        return read_image(image)
    raise InputError(f"an image must be a path or a NumPy array, not {type(image).__name__}")


def memory_weight(image: object) -> float:
    """1 for an ordinary frame and more for a huge one, so that fewer of those are decoded ahead."""
    pixels = image.size / 3 if isinstance(image, np.ndarray) else 0
    if isinstance(image, str | Path):
        with suppress(InputError):  # Reading it will report that.
            pixels = math.prod(read_header(image)[:2])
    return max(1, pixels / 4e6)
