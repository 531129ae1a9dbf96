"""TIFFs, and photos too large to decode at once, through rasterio."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from aqfnet_d2.errors import InputError

_DRIVERS = {"TIFF": "GTiff", "JPEG": "JPEG", "PNG": "PNG"}  # Named, since GDAL's other drivers can follow addresses.
_GDAL_OPTIONS = {
    "GDAL_CACHEMAX": 400_000_000,  # Holds a row of tiles. The default is a twentieth of the machine's memory.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # A cut-off file would otherwise end in grey.
    "GDAL_DISABLE_READDIR_ON_OPEN": True,  # Listing the folder for each file would take quadratic time.
}
_SAMPLE_GRID, _SAMPLE_SIDE = 12, 40
_OPENING = threading.Lock()  # `catch_warnings` is not safe on several threads.


class Raster:
    """Reads any window of a file as values (H, W, 1 or 3), blue first, and which of them are valid."""

    def __init__(self, path: Path, kind: str = "TIFF") -> None:
        self.path = path
        self._reading = threading.Lock()
        with self._as_input_errors("not a readable image"), _OPENING, warnings.catch_warnings():
            warnings.simplefilter("ignore", NotGeoreferencedWarning)
            self.dataset = rasterio.open(path.absolute(), driver=_DRIVERS[kind])
        if "complex" in self.dataset.dtypes[0]:
            raise InputError(f"{path}: its values are complex numbers, not a picture")
        meanings = self.dataset.colorinterp
        self.alpha = next((band for band, meaning in enumerate(meanings, 1) if meaning == ColorInterp.alpha), None)
        self.bands = _picture_bands(meanings)

    @property
    def band_note(self) -> str:
        """Which bands make the picture, if the file leaves that open."""
        stated = self.dataset.colorinterp[self.bands[0] - 1] == ColorInterp.red
        if self.dataset.count - bool(self.alpha) == len(self.bands) and (stated or len(self.bands) == 1):
            return ""
        used = "band {} as grey" if len(self.bands) == 1 else "bands {}, {} and {} as red, green and blue"
        return f"of its {self.dataset.count} bands, it is read with {used.format(*self.bands)}"

    @property
    def georeference(self) -> tuple[Any, Any] | None:
        """The coordinate system, and the affine map into it from pixels."""
        return (self.dataset.crs, self.dataset.transform) if self.dataset.crs else None

    def read(
        self, window: tuple[int, int, int, int] | None = None, size: tuple[int, int] | None = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """`window` is x1, y1, x2, y2. With a `size`, (height, width), it is averaged down to that."""
        dataset = self.dataset
        options: dict[str, Any] = {"window": window and Window.from_slices(window[1::2], window[::2])}
        with self._as_input_errors("the image is damaged"), self._reading:
            is_palette = dataset.colorinterp[0] == ColorInterp.palette
            if size:
                options |= {"out_shape": size, "resampling": Resampling.nearest if is_palette else Resampling.average}
            values = np.moveaxis(dataset.read(self.bands[::-1], **options), 0, -1)
            valid = None
            if self.alpha:
                valid = dataset.read(self.alpha, **options) > 0
            elif MaskFlags.all_valid not in dataset.mask_flag_enums[0]:
                valid = dataset.read_masks(self.bands, **options).any(0)
        if is_palette:
            colours = dataset.colormap(1)
            return np.array([colours[index][2::-1] for index in sorted(colours)], np.uint8)[values[:, :, 0]], valid
        scale, offset = dataset.scales[self.bands[0] - 1], dataset.offsets[self.bands[0] - 1]
        return (values if (scale, offset) == (1, 0) else values.astype(np.float32) * scale + offset), valid

    def sample(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Patches from all over the raster, one below the other."""
        height, width = self.dataset.shape
        side = min(_SAMPLE_SIDE, height, width)
        tops, lefts = (np.linspace(0, extent - side, _SAMPLE_GRID).astype(int).tolist() for extent in (height, width))
        values, valid = zip(*(self.read((x, y, x + side, y + side)) for y, x in product(tops, lefts)), strict=True)
        return np.concatenate(values), None if valid[0] is None else np.concatenate(valid)

    @contextmanager
    def _as_input_errors(self, cause: str) -> Iterator[None]:
        try:
            with rasterio.Env(**_GDAL_OPTIONS):
                yield
        except RasterioError as error:
            raise InputError(f"{self.path}: {cause}") from error
        except UnicodeError as error:
            raise InputError(f"{self.path}: a TIFF's path must be UTF-8; rename it") from error


def raster_size(path: Path) -> tuple[int, int]:
    """Width and height, as stored."""
    with Raster(path).dataset as dataset:
        return dataset.width, dataset.height


def _picture_bands(meanings: tuple[ColorInterp, ...]) -> list[int]:
    """Red, green and blue, or the one grey band; from 1."""
    colours = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    if all(colour in meanings for colour in colours):
        return [meanings.index(colour) + 1 for colour in colours]
    others = [band for band, meaning in enumerate(meanings, 1) if meaning != ColorInterp.alpha] or [1]
    return others[:3] if len(others) >= 3 else others[:1]
