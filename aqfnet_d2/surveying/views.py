"""How a frame sees the ground. Points are in a site's metres: east, north and up."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from pyproj import CRS, Transformer
from scipy.spatial.transform import Rotation

_NORTH_EAST_DOWN_TO_SITE = np.array([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
_CAMERA_TO_FORWARD_RIGHT_DOWN = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])
_ORTHO_HEIGHT = 100.0  # Any height would do: its rays are vertical.


class View(Protocol):
    def rays(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(N, 2) pixels to the (N, 3) origins and unit directions of their rays."""

    def project(self, points: np.ndarray) -> np.ndarray:
        """(N, 3) points to (N, 2) pixels; NaN behind the camera."""


def attitude(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """A gimbal's degrees to the rotation from the camera's right, down and forward into the site's axes."""
    turn = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_matrix()
    return _NORTH_EAST_DOWN_TO_SITE @ turn @ _CAMERA_TO_FORWARD_RIGHT_DOWN


def turned_left(rotation: np.ndarray, radians: float) -> np.ndarray:
    """The same tilt, at another heading."""
    return Rotation.from_rotvec([0, 0, radians]).as_matrix() @ rotation


def ray_information(directions: np.ndarray, ray_errors: np.ndarray, height_errors: np.ndarray) -> np.ndarray:
    """(N, 3, 3): the inverse covariance of a point that lies on a ray at a roughly known height. Errors are metres."""
    across = np.eye(3) - directions[:, :, None] * directions[:, None]
    return across / ray_errors[:, None, None] ** 2 + np.diag([0, 0, 1]) / height_errors[:, None, None] ** 2


@dataclass(frozen=True)
class Camera:
    """A pinhole, with one term of radial distortion."""

    centre: np.ndarray  # (3,)
    rotation: np.ndarray  # (3, 3), from `attitude`
    focal_length: float  # Pixels.
    size: tuple[int, int]  # Height and width.
    distortion: float = 0.0

    def rays(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distorted = (pixels - np.array(self.size[::-1]) / 2) / self.focal_length
        straight = distorted
        for _ in range(8 if self.distortion else 0):
            straight = distorted / (1 + self.distortion * np.square(straight).sum(1, keepdims=True))
        directions = np.column_stack([straight, np.ones(len(pixels))]) @ self.rotation.T
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        return np.broadcast_to(self.centre, directions.shape), directions

    def project(self, points: np.ndarray) -> np.ndarray:
        local = (points - self.centre) @ self.rotation
        straight = local[:, :2] / np.where(local[:, 2:] > 0, local[:, 2:], np.nan)
        # Far outside the frame the polynomial would fold back into it.
        corner = np.square(np.array(self.size) / 2 / self.focal_length).sum()
        bend = 1 + self.distortion * np.square(straight).sum(1, keepdims=True).clip(max=1.5 * corner)
        return straight * bend * self.focal_length + np.array(self.size[::-1]) / 2


class Orthophoto:
    """A raster that states its own coordinates. Its ground is at height 0."""

    def __init__(self, georeference: tuple[Any, Any], site: CRS) -> None:
        crs, affine = georeference
        self.linear, self.corner = np.array([[affine.a, affine.b], [affine.d, affine.e]]), (affine.c, affine.f)
        self.to_site = Transformer.from_crs(crs, site, always_xy=True)

    def rays(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        east, north = self.to_site.transform(*(pixels @ self.linear.T + self.corner).T)
        origins = np.column_stack([east, north, np.full(len(pixels), _ORTHO_HEIGHT)])
        return origins, np.broadcast_to([0.0, 0.0, -1.0], origins.shape)

    def project(self, points: np.ndarray) -> np.ndarray:
        places = np.column_stack(self.to_site.transform(points[:, 0], points[:, 1], direction="INVERSE"))
        return (places - self.corner) @ np.linalg.inv(self.linear).T
