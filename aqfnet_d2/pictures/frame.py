"""A frame: an upright 8-bit BGR picture, with all else that its file knows."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from aqfnet_d2.errors import InputError
from aqfnet_d2.pictures.header import Header, read_header
from aqfnet_d2.pictures.shot import Shot, read_shot
from aqfnet_d2.pictures.tone import Tone, colour_bands

if TYPE_CHECKING:
    from aqfnet_d2.pictures.raster import Raster

Image = np.ndarray | str | Path
Window = tuple[int, int, int, int]  # x1, y1, x2, y2

WINDOWED_PIXELS = 64_000_000  # A larger file is never decoded whole for prediction.
MAX_WHOLE_PIXELS = 400_000_000


class Frame:
    """`values` are the file's own numbers, (H, W, 1 or 3) with blue first. `valid` is false where it declares a gap."""

    path: Path | None = None
    name: str = ""  # The path below the folder that holds all the inputs.
    number: int | None = None  # In a video, from 0.
    seconds: float = 0.0  # Since a video's start.
    note: str = ""  # Something about how it was read that its owner should know.
    georeference: tuple[Any, Any] | None = None  # A raster's coordinate system, and its affine map from pixels.

    def __init__(self, values: np.ndarray, valid: np.ndarray | None = None) -> None:
        self.values = colour_bands(values)
        self.valid = valid
        self.size: tuple[int, int] = self.values.shape[:2]  # Height and width.
        self.picture = Tone.of(self.values, valid)(self.values, valid)

    def cut(self, window: Window, at_least: tuple[int, int] | None = None) -> np.ndarray:
        """A part of the picture. One that is read for the purpose may come reduced to `at_least`, (height, width)."""
        x1, y1, x2, y2 = window
        return self.picture[y1:y2, x1:x2]

    def overview(self, longest_side: int) -> np.ndarray:
        """The whole picture, reduced if it is longer than that."""
        height, width = self.size
        shrink = min(1.0, longest_side / max(height, width))
        size = max(1, round(height * shrink)), max(1, round(width * shrink))
        whole = self.cut((0, 0, width, height), size)
        return whole if whole.shape[:2] == size else cv2.resize(whole, size[::-1], interpolation=cv2.INTER_AREA)

    @cached_property
    def shot(self) -> Shot:
        """Where, when and with what it was taken."""
        return read_shot(self.path) if self.path and self.number is None else Shot()


class WindowedFrame(Frame):
    """A frame that stays in its file. It has no `values`, `valid` or `picture`; each part is read as it is cut."""

    def __init__(self, raster: "Raster", header: Header) -> None:
        self.raster = raster
        self.orientation = header.orientation
        self.size = header.height, header.width
        self.tone = Tone() if raster.dataset.dtypes[0] == "uint8" else Tone.of(*raster.sample())

    def cut(self, window: Window, at_least: tuple[int, int] | None = None) -> np.ndarray:
        return self.tone(*self.read(window, at_least))

    def read(self, window: Window, at_least: tuple[int, int] | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """A part's values, and which are valid."""
        x1, y1, x2, y2 = window
        size = at_least if at_least and at_least[0] < y2 - y1 and at_least[1] < x2 - x1 else None
        transposed, flips_down, flips_across = _turns(self.orientation)
        if flips_across:
            x1, x2 = self.size[1] - x2, self.size[1] - x1
        if flips_down:
            y1, y2 = self.size[0] - y2, self.size[0] - y1
        stored = ((y1, x1, y2, x2), size and size[::-1]) if transposed else ((x1, y1, x2, y2), size)
        return _upright(*self.raster.read(*stored), self.orientation)


def open_frame(image: Image | Frame, whole: bool = False) -> Frame:
    """A path or an array as a frame. Unless `whole` is asked for, a very large file is read in windows."""
    if isinstance(image, Frame):
        return image
    if isinstance(image, np.ndarray):
        return Frame(image)
    if not isinstance(image, str | Path):
        raise InputError(f"an image must be a path or a NumPy array, not {type(image).__name__}")
    path, header = Path(image), read_header(image)
    pixels = header.width * header.height
    windowed = not whole and pixels > WINDOWED_PIXELS and header.format in ("TIFF", "JPEG", "PNG")
    if not windowed and pixels > MAX_WHOLE_PIXELS:
        raise InputError(f"{path}: larger than the limit of {MAX_WHOLE_PIXELS // 10**6} megapixels for a whole image")
    try:
        frame = _open_raster(path, header, windowed) if windowed or header.format == "TIFF" else Frame(_decode(path))
    except MemoryError as error:
        raise InputError(f"{path}: too little memory for its {pixels / 1e6:.0f} megapixels") from error
    frame.path, frame.name = path, path.name
    return frame


def read_picture(image: Image) -> np.ndarray:
    """The (H, W, 3) uint8 BGR pixels that training and prediction see for a path or an array."""
    return open_frame(image, whole=True).picture


def memory_weight(image: object) -> float:
    """1 for an ordinary frame and more for a huge one, so that fewer of those are held at once."""
    height, width = image.size if isinstance(image, Frame) else (0, 0)
    if isinstance(image, str | Path):
        with suppress(InputError):  # Reading it will report that.
            width, height = read_header(image)[:2]
    return max(1, height * width / 4e6)


def _decode(path: Path) -> np.ndarray:
    pixels = None
    try:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error as error:  # It raises for some damage, and returns None for the rest.
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from error
    if pixels is None:
        raise InputError(f"{path}: the image is damaged")
    return pixels


def _open_raster(path: Path, header: Header, windowed: bool) -> Frame:
    from aqfnet_d2.pictures.raster import Raster  # rasterio takes a while to import.

    raster = Raster(path, header.format)
    frame = WindowedFrame(raster, header) if windowed else Frame(*_upright(*raster.read(), header.orientation))
    frame.note, frame.georeference = raster.band_note, raster.georeference
    return frame


def _turns(orientation: int) -> tuple[bool, bool, bool]:
    """What sets a picture of this EXIF orientation upright: a transposition, then flips of its rows and columns."""
    return orientation >= 5, orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)


def _upright(values: np.ndarray, valid: np.ndarray | None, orientation: int) -> tuple[np.ndarray, np.ndarray | None]:
    transposed, flips_down, flips_across = _turns(orientation)

    def turn(array: np.ndarray) -> np.ndarray:
        return (array.swapaxes(0, 1) if transposed else array)[:: -1 if flips_down else 1, :: -1 if flips_across else 1]

    return turn(values), None if valid is None else turn(valid)
