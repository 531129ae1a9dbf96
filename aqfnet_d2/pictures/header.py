"""What kind of picture a file is, and how large, without decoding it."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from PIL import BmpImagePlugin, ExifTags, ImageFile, JpegImagePlugin, PngImagePlugin, WebPImagePlugin
from PIL.Image import Exif

from aqfnet_d2.errors import InputError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".webp"})
UNSUPPORTED_SUFFIXES = frozenset(
    [".heic", ".heif", ".avif", ".jxl", ".jp2", ".gif", ".pgm", ".ppm", ".dng", ".arw", ".cr2", ".cr3", ".nef", ".raw"]
)
VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".avi", ".mkv", ".m4v", ".mpg", ".mpeg", ".webm", ".mts", ".wmv"})
MAX_PIXELS = 4_000_000_000

# Pillow's own `open` has a limit on pixels, which could be raised only for the whole process.
_PHOTO_KINDS: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
}
_TIFF_STARTS = (b"II", b"MM")
_LFS_START = b"version https://git-lfs"


class GitLfsPointer(InputError):
    """The file stands in for a picture that was never downloaded."""


class Header(NamedTuple):
    width: int  # Of the upright picture.
    height: int
    orientation: int = 1  # EXIF's.
    format: str = "JPEG"


def read_header(path: str | Path) -> Header:
    with open_photo(path) as (photo, exif):
        orientation = exif.get(ExifTags.Base.Orientation, 1)
        if photo is None:
            from aqfnet_d2.pictures.raster import raster_size  # rasterio takes a while to import.

            (width, height), kind = raster_size(Path(path)), "TIFF"
        else:
            (width, height), kind = photo.size, str(photo.format)
    if width * height > MAX_PIXELS:
        raise InputError(f"{path}: larger than the limit of {MAX_PIXELS // 10**9} gigapixels")
    if orientation in (5, 6, 7, 8):
        width, height = height, width
    return Header(width, height, orientation if orientation in range(1, 9) else 1, kind)


@contextmanager
def open_photo(path: str | Path) -> Iterator[tuple[ImageFile.ImageFile | None, Exif]]:
    """The undecoded picture, or None for a TIFF, and its EXIF."""
    try:
        with open(path, "rb") as file:
            start = file.read(len(_LFS_START))
            file.seek(0)
            if start == _LFS_START:
                raise GitLfsPointer(f"{path}: a Git LFS pointer, not the picture; run `git lfs pull`")
            if start[:2] in _TIFF_STARTS:
                yield None, _tiff_tags(file)
            elif start[:2] in _PHOTO_KINDS:
                photo = _PHOTO_KINDS[start[:2]](file)
                # A PNG is decoded whole if it is asked for EXIF that it has not shown.
                yield photo, photo.getexif() if "exif" in photo.info else Exif()
            else:
                raise InputError(f"{path}: not a readable image")
    except (OSError, ValueError, SyntaxError, struct.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or 'not a readable image'}") from error


def _tiff_tags(file: BinaryIO) -> Exif:
    exif = Exif()
    is_classic = b"*" in file.read(4)  # Pillow's tag reader does not follow BigTIFF.
    file.seek(0)
    if is_classic:
        with suppress(OSError, SyntaxError, struct.error):
            exif.load_from_fp(file)
    return exif
