"""SIFT features, with a measure of how far each is from having a twin in its own frame."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from aqfnet_d2.pictures import Frame

# Working pixels, and features. A thermal camera's frames are many, and have less detail than a photo's.
_THERMAL_EFFORT, _PHOTO_EFFORT = (125_000, 1100), (180_000, 1600)
_THERMAL_PIXELS = 640 * 512
_BYTE = 510  # A unit descriptor's entries stay under a half.


class Features(NamedTuple):
    points: np.ndarray  # (N, 2) in the frame's own pixels
    descriptors: np.ndarray  # (N, 128) uint8
    twin_distances: np.ndarray  # (N,): to the most alike descriptor elsewhere in the frame
    pixel: float  # How many of the frame's pixels make one of the picture that was searched.


def _working_picture(frame: Frame, pixels: int) -> np.ndarray:
    """Grey, of a bounded size, and with faint ground texture brought out."""
    grey = cv2.cvtColor(frame.overview(round((pixels * max(frame.size) / min(frame.size)) ** 0.5)), cv2.COLOR_BGR2GRAY)
    return cv2.createCLAHE(3.0, (4, 4)).apply(grey)


def find_features(frame: Frame) -> Features:
    is_thermal = frame.shot.is_thermal or frame.size[0] * frame.size[1] <= _THERMAL_PIXELS
    working_pixels, most_features = _THERMAL_EFFORT if is_thermal else _PHOTO_EFFORT
    grey = _working_picture(frame, working_pixels)
    pixel = frame.size[1] / grey.shape[1]
    keypoints, found = cv2.SIFT.create(most_features, contrastThreshold=0.015).detectAndCompute(grey, None)
    if len(keypoints) < 2:
        return Features(np.zeros((0, 2)), np.zeros((0, 128), np.uint8), np.zeros(0), pixel)
    points = np.array([keypoint.pt for keypoint in keypoints], np.float32)
    # The square root of a histogram compares better than the histogram.
    descriptors = (np.sqrt(found / found.sum(1, keepdims=True).clip(1)) * _BYTE).clip(max=255).astype(np.uint8)

    likeness = likenesses(descriptors, descriptors)
    np.fill_diagonal(likeness, -1)
    first, second = KDTree(points).query_pairs(2, output_type="ndarray").T  # One place, at several angles or sizes.
    likeness[first, second] = likeness[second, first] = -1
    return Features((points + 0.5) * pixel, descriptors, to_distance(likeness.max(1)), pixel)


def likenesses(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M): the cosine between each two descriptors."""
    ours, theirs = (d / np.linalg.norm(d, axis=1, keepdims=True).clip(1) for d in map(np.float32, (first, second)))
    return ours @ theirs.T


def to_distance(likeness: np.ndarray) -> np.ndarray:
    return np.sqrt((2 - 2 * likeness).clip(0))
