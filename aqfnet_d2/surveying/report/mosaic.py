"""A site's frames laid on its ground, north up. Each place shows the frame that saw it nearest its centre."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import rasterio
from rasterio.enums import Resampling

from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.placement import CAMERA, METADATA
from aqfnet_d2.surveying.placing import Site
from aqfnet_d2.surveying.report.rendering import GREY, Rendering, rounded_span

Outlines = dict[int, np.ndarray]  # The ground that each frame of a site saw, by the frame's index.
_LONGEST_SIDE = 16_000  # WebP's limit, nearly.
_CELL = 8  # Mosaic pixels between the points that are projected; the rest are interpolated.
_WEIGHTS, _LOOSE_WEIGHTS = (64, 255), (1, 48)  # A frame placed by its metadata only fills what the others leave.
_SEAM = 12.0  # Frames whose weights differ by less are blended.
_EDGE = 0.1  # The share of a frame's half-width over which its weight fades out.


class Patch(NamedTuple):
    """One frame, on the mosaic's grid."""

    region: tuple[slice, slice]
    picture: np.ndarray
    weights: np.ndarray  # uint8; 0 where the frame shows nothing.


class Mosaic:
    """Call `patch` for each frame in `outlines`, on any thread, and `add` each result."""

    def __init__(self, site: Site, outlines: Outlines, frames: Sequence[SurveyFrame], most_pixels: float) -> None:
        self.site, self.outlines = site, outlines
        ground = np.concatenate(list(self.outlines.values()))
        self.west, self.north = ground[:, 0].min(), ground[:, 1].max()
        extent = np.ptp(ground, axis=0)
        self.resolutions = {  # Metres a pixel.
            index: math.sqrt(_area(outline) / math.prod(frames[index].size)) for index, outline in self.outlines.items()
        }
        native = float(np.median(list(self.resolutions.values())))
        self.resolution = max(native, math.sqrt(extent.prod() / most_pixels), extent.max() / _LONGEST_SIDE)
        width, height = np.ceil(extent / self.resolution).astype(int).tolist()
        self.picture = np.zeros((height, width, 3), np.uint8)
        self.weights = np.zeros((height, width), np.uint8)

        # One scale for the whole site, in grey, on which the markers' colours stand out.
        spans = np.array([frames[index].heat.span or (np.nan, np.nan) for index in self.outlines])
        has_scale = np.isfinite(spans).all()
        self.span = rounded_span(np.percentile(spans[:, 0], 10), np.percentile(spans[:, 1], 90)) if has_scale else None

    @property
    def bounds(self) -> list[list[float]]:
        """The south-west and north-east corners."""
        height, width = np.array(self.weights.shape) * self.resolution
        return [[self.west, self.north - height], [self.west + width, self.north]]

    def patch(self, index: int, rendering: Rendering) -> Patch:
        placement = self.site.placements[index]
        outline = (self.outlines[index] - [self.west, self.north]) * [1, -1] / self.resolution
        left, top = np.floor(outline.min(0)).clip(0).astype(int).tolist()
        right, bottom = np.minimum(np.ceil(outline.max(0)), self.weights.shape[::-1]).astype(int).tolist()
        right, bottom = max(right, left + 1), max(bottom, top + 1)

        # Where the centre of each cell lies in the frame, from -1 to 1, with a border of one cell.
        columns, rows = (np.arange(a - _CELL / 2, b + 1.5 * _CELL, _CELL) for a, b in ((left, right), (top, bottom)))
        east, north = np.meshgrid(self.west + columns * self.resolution, self.north - rows * self.resolution)
        places = np.column_stack([east.ravel(), north.ravel()])
        pixels = placement.view.project(np.column_stack([places, placement.terrain.height_at(places)]))
        across = np.nan_to_num(2 * pixels / placement.size[::-1] - 1, nan=9).reshape(*east.shape, 2)

        def fine(coarse: np.ndarray) -> np.ndarray:
            enlarged = cv2.resize(coarse.astype(np.float32), None, fx=_CELL, fy=_CELL)
            return enlarged[_CELL : _CELL + bottom - top, _CELL : _CELL + right - left]

        side = max(placement.size) * self.resolutions[index] / self.resolution
        picture = rendering.paint(rendering.whole, side, self.span, GREY)
        sources = fine((across + 1) / 2 * picture.shape[1::-1] - 0.5)

        def warped(values: np.ndarray, interpolation: int) -> np.ndarray:
            return cv2.remap(values, sources[..., 0], sources[..., 1], interpolation, borderMode=cv2.BORDER_REPLICATE)

        to_edge = 1 - abs(across).max(2)
        nearness = (1 - np.linalg.norm(across, axis=2) / 1.5).clip(0) * (to_edge / _EDGE).clip(0, 1)
        least, most = _LOOSE_WEIGHTS if placement.placed_by == METADATA else _WEIGHTS
        footprint = (outline - [left, top]).round().astype(np.int32)
        is_seen = (cv2.fillPoly(np.zeros(sources.shape[:2], np.uint8), [footprint], 1) > 0) & (fine(to_edge) >= 0)
        if (valid := rendering.valid(side)) is not None:
            is_seen &= warped(valid, cv2.INTER_NEAREST) > 0
        weights = fine(least + (most - least) * nearness).astype(np.uint8) * is_seen
        return Patch(np.s_[top:bottom, left:right], warped(picture, cv2.INTER_LINEAR), weights)

    def add(self, patch: Patch) -> None:
        picture, weights = self.picture[patch.region], self.weights[patch.region]
        share = (0.5 + (patch.weights.astype(np.float32) - weights) / (2 * _SEAM)).clip(0, 1)
        share[weights == 0] = 1
        share[patch.weights == 0] = 0
        picture[:] = cv2.blendLinear(patch.picture, picture, share, 1 - share)
        np.maximum(weights, patch.weights, out=weights)

    def with_alpha(self, most_pixels: float) -> np.ndarray:
        """BGRA, reduced if need be, and clear where no frame saw the ground."""
        layers = [self.picture, (self.weights > 0) * np.uint8(255)]
        if (shrink := math.sqrt(most_pixels / self.weights.size)) < 1:
            size = [math.ceil(side * shrink) for side in self.weights.shape[::-1]]
            layers = [cv2.resize(layer, size, interpolation=cv2.INTER_AREA) for layer in layers]
        return np.dstack([layers[0], (layers[1] > 250) * np.uint8(255)])

    def geotiff(self) -> bytes:
        height, width = self.weights.shape
        profile = {
            "crs": self.site.crs.to_wkt(),
            "transform": rasterio.Affine(self.resolution, 0, self.west, 0, -self.resolution, self.north),
            "tiled": True,
            "compress": "jpeg",
            "photometric": "ycbcr",
            "jpeg_quality": 90,
        }
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.MemoryFile() as file:
            with file.open(driver="GTiff", width=width, height=height, count=3, dtype="uint8", **profile) as raster:
                raster.write(self.picture.transpose(2, 0, 1)[::-1])
                raster.write_mask(self.weights > 0)
                raster.build_overviews([n for n in (4, 16) if min(height, width) >= 256 * n], Resampling.average)
                if self.span:
                    raster.update_tags(CELSIUS_AT_BLACK=self.span[0], CELSIUS_AT_WHITE=self.span[1])
            return file.read()


def ground_outlines(site: Site) -> Outlines:
    """Of the frames that can be laid on the ground."""
    outlines = {index: p.outline() for index, p in site.placements.items() if p.placed_by != CAMERA}
    return {index: outline for index, outline in outlines.items() if _area(outline) > 0}


def geotiff_name(site: int) -> str:
    return f"mosaic-{site + 1}.tif" if site else "mosaic.tif"


def _area(ring: np.ndarray) -> float:
    east, north = (ring - ring[0]).T
    return float(abs(east @ np.roll(north, 1) - north @ np.roll(east, 1)) / 2)
