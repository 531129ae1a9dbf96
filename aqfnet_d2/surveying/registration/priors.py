"""What is believed about a frame before its picture is compared with others."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aqfnet_d2.surveying.terrain import Terrain
from aqfnet_d2.surveying.views import Camera, turned_left

_STATED_HEADING_ERROR = math.radians(20)
_CORRECTED_HEADING_ERROR, _CORRECTED_HEIGHT_ERROR = math.radians(8), 0.05


@dataclass(frozen=True)
class Prior:
    """`camera` is the metadata's, with a guess for all that it lacks. Each error is a standard deviation."""

    camera: Camera
    position_error: float  # Metres, east and north.
    altitude_error: float
    height: float  # Metres above the ground; NaN if not stated.
    height_error: float  # As a share of the height.
    focal_error: float  # As a share of the focal length.
    has_tilt: bool
    has_heading: bool
    heading_error: float = _STATED_HEADING_ERROR

    def corrected_like(self, stated: "Prior", solved: Camera, terrain: Terrain) -> Self:
        """Takes the ground, the lens and the gimbal's errors from another frame, which was `stated` and `solved`."""
        height = float(self.camera.centre[2] - terrain.height_at(self.camera.centre[None, :2])[0])
        prior = replace(self, height=height, height_error=_CORRECTED_HEIGHT_ERROR) if height > 0 else self
        camera = self.camera
        if (stated.camera.focal_length, stated.camera.size) == (camera.focal_length, camera.size):
            camera = replace(camera, focal_length=solved.focal_length, distortion=solved.distortion)
        if not (stated.has_heading and self.has_heading):
            return replace(prior, camera=camera)
        change = solved.rotation @ stated.camera.rotation.T
        turn = math.atan2(change[1, 0] - change[0, 1], change[0, 0] + change[1, 1])
        rotation = turned_left(camera.rotation, turn)
        if stated.has_tilt and self.has_tilt:  # A gimbal that is out of level stays so, whichever way it faces.
            rotation = rotation @ turned_left(stated.camera.rotation, turn).T @ solved.rotation
        return replace(prior, camera=replace(camera, rotation=rotation), heading_error=_CORRECTED_HEADING_ERROR)


def stations(priors: list[Prior]) -> np.ndarray:
    """(N, 3): where each camera says that it was."""
    return np.array([prior.camera.centre for prior in priors])
