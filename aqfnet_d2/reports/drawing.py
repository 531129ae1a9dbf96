"""Boxes on pictures, legible when there are hundreds: thin coloured lines, and the names in a strip below."""

import colorsys
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from aqfnet_d2.errors import InputError
from aqfnet_d2.files import replacing
from aqfnet_d2.reports.fonts import font_for

_COLOURS = [f"#{rgb}" for rgb in ("00e5ff", "ff4040", "ffe119", "3cf04b", "ff50f0", "ff9020", "6090ff", "b0ffc0")]
_SMALLEST_SIDE = 600  # Smaller pictures are enlarged, so that lines and text do not cover their objects.
_MOST_SCORES = 30
_LEGEND_ROWS = 2


def class_colour(index: int) -> str:
    if index < len(_COLOURS):
        return _COLOURS[index]
    return "#" + bytes(round(255 * part) for part in colorsys.hsv_to_rgb(index * 0.618 % 1, 0.8, 1)).hex()


def class_bgr(index: int) -> tuple[int, ...]:
    return tuple(bytes.fromhex(class_colour(index)[1:])[::-1])


def draw_boxes(
    picture: np.ndarray, boxes: np.ndarray, classes: np.ndarray, names: Sequence[str], scores: np.ndarray | None = None
) -> np.ndarray:
    """A new BGR picture. Its size depends only on that of `picture`, so it suits video."""
    zoom = -(-_SMALLEST_SIDE // max(picture.shape[:2]))
    canvas = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC) if zoom > 1 else picture.copy()
    line = 1 if max(canvas.shape) < 2500 else 2
    # Lines go around the box, not on it, and the best boxes are drawn last.
    corners = (boxes * zoom).round().astype(int) + [-line, -line, line - 1, line - 1]
    for row, (x1, y1, x2, y2) in reversed(list(enumerate(corners.tolist()))):
        colour = class_bgr(classes[row])
        cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, line)
        if scores is not None and len(scores) <= _MOST_SCORES:
            place = (x1, y1 - 3 * line if y1 > 14 * line else y2 + 12 * line)
            cv2.putText(canvas, f"{scores[row]:.2f}", place, cv2.FONT_HERSHEY_SIMPLEX, 0.38 * line, colour, line, 16)
    return np.concatenate([canvas, _legend(canvas.shape[1], Counter(classes.tolist()), names)])


def _legend(width: int, counts: Counter[int], names: Sequence[str]) -> np.ndarray:
    size = min(max(14, width // 90), 48)
    font, pitch = _font("".join(names), size), 2 * round(0.75 * size)
    strip = Image.new("RGB", (width, _LEGEND_ROWS * pitch + 4), (24, 24, 24))
    draw, x, row = ImageDraw.Draw(strip), 6.0, 0
    for shown, (index, count) in enumerate(counts.most_common()):
        text = f"{' '.join(names[index].split())}: {count}"
        room = width - 6 * size * (row == _LEGEND_ROWS - 1)
        if x > 6 and x + font.getlength(text) > room:
            if row == _LEGEND_ROWS - 1:
                draw.text((x, 2 + row * pitch), f"+{len(counts) - shown} more", "white", font)
                break
            x, row = 6, row + 1
        draw.text((x, 2 + row * pitch), text, class_colour(index), font)
        x += font.getlength(text) + 1.5 * size
    return np.asarray(strip)[:, :, ::-1]


@lru_cache(16)
def _font(text: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_for(text), size)


def encode_jpeg(picture: np.ndarray, quality: int = 92) -> bytes:
    # Without full-resolution colour, one-pixel lines would fade.
    options = [
        cv2.IMWRITE_JPEG_QUALITY,
        quality,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR,
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    ]
    good, content = cv2.imencode(".jpg", picture, options)
    if not good:
        raise InputError(f"a picture of {picture.shape[1]}×{picture.shape[0]} is too large for JPEG; use --no-pictures")
    return content.tobytes()


def save_jpeg(picture: np.ndarray, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(encode_jpeg(picture))
