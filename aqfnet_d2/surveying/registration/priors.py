"""What is believed about a frame before its picture is compared with others."""

from dataclasses import dataclass

import numpy as np

from aqfnet_d2.surveying.views import Camera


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


def stations(priors: list[Prior]) -> np.ndarray:
    """(N, 3): where each camera says that it was."""
    return np.array([prior.camera.centre for prior in priors])
