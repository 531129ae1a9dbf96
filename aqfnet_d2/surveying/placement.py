"""A frame on the map: where its pixels lie, and how sure that is."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from aqfnet_d2.boxes import box_centres, box_sides
from aqfnet_d2.surveying.registration import Block, Prior
from aqfnet_d2.surveying.registration.solve import TILT_ERROR
from aqfnet_d2.surveying.terrain import LOWEST_RAY, Terrain
from aqfnet_d2.surveying.views import Camera, Orthophoto, View

PICTURES, METADATA, COORDINATES, CAMERA = "pictures", "metadata", "coordinates", "camera position"
_LEAST_PIXEL_ERROR = 0.002  # As a share of the frame's longer side.
_BOX_ERROR, _CUT_BOX_ERROR = 0.1, 0.4  # Of a box's centre, as a share of its side.
_LEAST_RELIEF = 0.01  # As a share of the height.
_NEAREST_TIES = 8
_HANDHELD_REACH = 25.0  # Metres.


class Rays(NamedTuple):
    """One row for each box. Errors are standard deviations in metres."""

    points: np.ndarray  # (N, 3): the likeliest place on its ray; NaN if that is too near the horizon.
    directions: np.ndarray  # (N, 3)
    ray_errors: np.ndarray  # Across the ray, against the other frames.
    height_errors: np.ndarray
    map_errors: np.ndarray  # Against the earth.


@dataclass(frozen=True)
class Placement:
    view: View
    terrain: Terrain
    size: tuple[int, int]
    placed_by: str
    position_error: float  # Metres, at `pivot`.
    pivot: np.ndarray = field(default_factory=lambda: np.zeros(2))
    error_growth: float = 0.0  # For each metre from the pivot, by an error of heading or of scale.
    gps_error: float = 0.0  # Metres by which the frame may lie apart from the others; 0 if pictures tie it to them.
    pixel_error: float = _LEAST_PIXEL_ERROR
    tie_heights: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))
    block: int = -1  # Frames with the same one, from 0, are tied to each other.

    def on_ground(self, pixels: np.ndarray) -> np.ndarray:
        return self.terrain.meet(*self.view.rays(pixels))

    def outline(self) -> np.ndarray:
        """(N, 2): the ground that the frame saw. Rays near the horizon are lowered to where they can be placed."""
        height, width = self.size
        corners = np.array([[0, 0], [1, 0], [2, 0], [2, 1], [2, 2], [1, 2], [0, 2], [0, 1]]) * [width, height] / 2
        origins, directions = self.view.rays(corners)
        level = np.hypot(*directions[:, :2].T)
        directions = np.column_stack(
            [directions[:, :2], np.minimum(directions[:, 2], -level * math.tan(1.5 * LOWEST_RAY))]
        )
        return self.terrain.meet(origins, directions / np.linalg.norm(directions, axis=1, keepdims=True))[:, :2]

    def cast(self, boxes: np.ndarray) -> Rays:
        centres = box_centres(boxes)
        origins, directions = self.view.rays(centres)
        if self.placed_by == CAMERA:
            reach = np.full(len(boxes), _HANDHELD_REACH)
            return Rays(origins, directions, 0.01 * reach, reach, reach)
        above, spread = self._relief_at(centres)
        points = self.terrain.meet(origins, directions, above)
        metres_per_pixel = np.linalg.norm(self.terrain.meet(*self.view.rays(centres + [1, 0]), above) - points, axis=1)
        box_error = np.where(is_cut(boxes, self.size), _CUT_BOX_ERROR, _BOX_ERROR) * box_sides(boxes).max(1)
        ray_errors = metres_per_pixel * np.hypot(self.pixel_error * max(self.size), box_error)
        height_errors = np.hypot(spread, _LEAST_RELIEF * (origins[:, 2] - points[:, 2]))
        from_pivot = np.linalg.norm(points[:, :2] - self.pivot, axis=1)
        return Rays(
            points, directions, ray_errors, height_errors, np.hypot(self.position_error, self.error_growth * from_pivot)
        )

    def _relief_at(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far above the terrain the nearest ties are, and how much they differ: a roof, or the edge of a tree."""
        if len(self.tie_heights) < _NEAREST_TIES:
            return np.zeros(len(pixels)), np.zeros(len(pixels))
        heights = self.tie_heights[KDTree(self.tie_heights[:, :2]).query(pixels, _NEAREST_TIES)[1], 2]
        return np.median(heights, 1), heights.std(1)


def is_cut(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Which boxes touch the frame's edge."""
    return (boxes[:, :2] <= 1.5).any(1) | (boxes[:, 2:] >= np.array(size[::-1]) - 1.5).any(1)


def by_block(block: Block, priors: list[Prior]) -> dict[int, Placement]:
    """Averaging over the block removes the scatter of its GPS, but not the offset that all of its fixes share."""
    centres = np.array([camera.centre for camera in block.cameras.values()])
    height = float(np.median(centres[:, 2] - block.terrain.height_at(centres[:, :2])))
    shared = float(np.median([priors[index].position_error for index in block.cameras]))
    scatter = math.hypot(max(block.gps_scatter, shared), height * TILT_ERROR) / len(centres) ** 0.5
    return {
        index: Placement(
            view=camera,
            terrain=block.terrain,
            size=camera.size,
            placed_by=PICTURES,
            position_error=math.hypot(shared, scatter),
            pivot=centres[:, :2].mean(0),
            error_growth=math.hypot(block.scale_error, block.heading_error),
            gps_error=scatter,
            pixel_error=max(2 * block.pixel_error, _LEAST_PIXEL_ERROR),
            tie_heights=block.tie_heights[index],
            block=min(block.cameras),
        )
        for index, camera in block.cameras.items()
    }


def by_metadata(prior: Prior) -> Placement:
    camera, height = prior.camera, prior.height
    return Placement(
        view=camera,
        terrain=Terrain.flat(camera.centre[2] - height),
        size=camera.size,
        placed_by=METADATA,
        position_error=math.hypot(2 * prior.position_error, 2 * height * TILT_ERROR),
        pivot=camera.centre[:2],
        error_growth=math.hypot(prior.heading_error, prior.height_error, prior.focal_error),
        gps_error=math.hypot(prior.position_error, height * TILT_ERROR),
    )


def by_coordinates(view: Orthophoto, size: tuple[int, int]) -> Placement:
    """Its own error is not stated, so only that of a box's centre counts."""
    return Placement(view, Terrain.flat(0), size, COORDINATES, 0.0, pixel_error=1 / max(size))


def near_the_camera(camera: Camera) -> Placement:
    """For a frame taken at head height, looking out: all that is known is that its objects are close by."""
    return Placement(camera, Terrain.flat(camera.centre[2]), camera.size, CAMERA, _HANDHELD_REACH)
