"""Ties between two frames, found so that rows of identical modules do not make them slip by one.

Only features that have no twin in either frame may say how the frames overlap, and they must agree far better on that
overlap than on any other. The repeating features are then matched too, each at the place that it must be.
"""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import KDTree

from aqfnet_d2.surveying.registration.features import Features, likenesses, to_distance

_RATIO = 0.85  # A match must be this much nearer than any rival, in either frame.
_FEWEST_DISTINCT = 5
_LEAD = 2  # How many times as many matches the overlap must have as the next best.
# Chance does not give this many distinct matches, nor fewer that are most of all the distinct ones.
_SURE_SUPPORT, _SURE_IF_MOST = 16, 8
_FEWEST_TIES = 12
_SAME_LOOK = 0.85  # The least cosine between two descriptors of one place.
_SCALES = (0.4, 2.5)
# Working pixels from where the ground would put a match: roughly fitted, well fitted, and for a tree or a roof.
_ROUGH, _CLOSE, _PARALLAX = 7.0, 2.5, 35.0


class Matches(NamedTuple):
    first: np.ndarray  # (N, 2) pixels
    second: np.ndarray
    features: np.ndarray  # (N, 2): their indices in each frame


class Ties(NamedTuple):
    """Matches that agree on how two frames overlap."""

    first: np.ndarray
    second: np.ndarray
    features: np.ndarray
    support: int  # How many distinct matches showed that overlap.
    is_sure: bool  # If not, a third frame must confirm it.


def match_features(first: Features, second: Features, has_moved: bool) -> Ties | None:
    """If the camera `has_moved`, what stays in place is a caption or a mark on the sensor."""
    if min(len(first.points), len(second.points)) < _FEWEST_TIES:
        return None

    def matches(pairs: np.ndarray) -> Matches:
        return Matches(first.points[pairs[:, 0]], second.points[pairs[:, 1]], pairs)

    likeness = likenesses(first.descriptors, second.descriptors)
    distinct = matches(_distinct_pairs(likeness, first, second))
    if has_moved:
        distinct = matches(distinct.features[abs(distinct.first - distinct.second).max(1, initial=0) > first.pixel])
    ground = _clear_overlap(distinct, second.pixel)
    for _ in range(2):  # The fit improves as it reaches further from the first matches.
        if ground is None:
            return None
        guided = matches(_pairs_in_place(ground, likeness, first, second))
        ground = _homography(guided, _CLOSE * second.pixel)
    if ground is None:
        return None

    on_ground = guided.features[_misfits(ground, guided) < _CLOSE * second.pixel]
    distinct_misfits = _misfits(ground, distinct) / second.pixel
    support = int((distinct_misfits < _ROUGH).sum())
    if len(on_ground) < _FEWEST_TIES or support < _FEWEST_DISTINCT:
        return None
    pairs = np.concatenate([on_ground, distinct.features[distinct_misfits < _PARALLAX]])
    is_sure = support >= _SURE_SUPPORT or support >= max(_SURE_IF_MOST, 0.6 * len(distinct_misfits))
    return Ties(*matches(pairs[np.unique(pairs[:, 0], return_index=True)[1]]), support, is_sure)


def _distinct_pairs(likeness: np.ndarray, first: Features, second: Features) -> np.ndarray:
    """(N, 2): features that are each other's most alike, with no rival close in either frame."""
    rows, nearest = np.arange(len(likeness)), likeness.argmax(1)
    best = likeness[rows, nearest]
    # Each pass over the table costs as much as making it, so the rows that have a close twin are left out first.
    twin = np.minimum(first.twin_distances, second.twin_distances[nearest])
    rows = rows[to_distance(best) < _RATIO * twin]
    others = likeness[rows]
    others[np.arange(len(rows)), nearest[rows]] = -1
    rows = rows[to_distance(best[rows]) < _RATIO * to_distance(others.max(1))]
    rows = rows[best[rows] >= likeness.max(0)[nearest[rows]]]
    rows = rows[np.unique(first.points[rows], return_index=True, axis=0)[1]]  # SIFT gives a place at several angles.
    return np.column_stack([rows, nearest[rows]])


def _clear_overlap(matches: Matches, pixel: float) -> np.ndarray | None:
    """The homography that most matches fit, unless those that are far from it fit another nearly as well."""
    ground, support = _similarity(matches.first, matches.second, _ROUGH * pixel)
    if support >= _FEWEST_TIES and (tilted := _homography(matches, _CLOSE * pixel)) is not None:
        tilted_support = int((_misfits(tilted, matches) < _ROUGH * pixel).sum())
        ground, support = (tilted, tilted_support) if tilted_support >= support else (ground, support)
    if support < _FEWEST_DISTINCT:
        return None
    far = _misfits(ground, matches) > 2 * _ROUGH * pixel
    if support >= _LEAD * far.sum():
        return ground
    _, rival_support = _similarity(matches.first[far], matches.second[far], _ROUGH * pixel)
    return ground if support >= _LEAD * rival_support else None


def _pairs_in_place(ground: np.ndarray, likeness: np.ndarray, first: Features, second: Features) -> np.ndarray:
    """(N, 2): each feature with the most alike of those that lie where `ground` puts it."""
    expected = np.nan_to_num(cv2.perspectiveTransform(first.points[None], ground)[0])
    _, near = KDTree(second.points).query(expected, 4, distance_upper_bound=_ROUGH * second.pixel)
    rows, exists = np.arange(len(near)), near < len(second.points)
    looks = np.where(exists, likeness[rows[:, None], near * exists], 0)
    return np.column_stack([rows, near[rows, looks.argmax(1)]])[looks.max(1) > _SAME_LOOK]


def _similarity(ours: np.ndarray, theirs: np.ndarray, tolerance: float) -> tuple[np.ndarray, int]:
    """The turn, scale and shift that most matches fit, as a homography; and how many do."""
    if len(ours) < 2:
        return np.eye(3), len(ours)
    fit, agree = cv2.estimateAffinePartial2D(ours, theirs, ransacReprojThreshold=tolerance, maxIters=500)
    if fit is None or not _SCALES[0] < np.hypot(*fit[:, 0]) < _SCALES[1]:
        return np.eye(3), 0
    return np.vstack([fit, [0, 0, 1]]), int(agree.sum())


def _homography(matches: Matches, tolerance: float) -> np.ndarray | None:
    if len(matches.first) < _FEWEST_TIES:
        return None
    return cv2.findHomography(matches.first, matches.second, cv2.USAC_FAST, tolerance, maxIters=300)[0]


def _misfits(ground: np.ndarray, matches: Matches) -> np.ndarray:
    return np.linalg.norm(cv2.perspectiveTransform(matches.first[None], ground)[0] - matches.second, axis=1)
