"""Which sightings are the same fixed object.

A sighting puts its object somewhere along a ray, at about the height of the ground around it. That belief is a long,
thin Gaussian: a likeliest point, and its `information`, which is the inverse of its covariance. Two sightings are one
object if their Gaussians cross, as they do for a treetop even where its two points on the ground are metres apart.

1. Each sighting starts as a group of its own.
2. Nearby groups are paired, and each pair's disagreement is measured.
3. The pairs that agree best are joined, unless one frame has a sighting in both: a frame sees an object once.
4. This repeats, with ever more disagreement allowed, so that sure joins have sharpened the groups before doubtful ones.
"""

from typing import NamedTuple

import numpy as np

from aqfnet_d2.surveying.alignment import neighbours

_ALLOWED_DISAGREEMENTS = (2.0, 6.0, 14.0, 25.0)  # As χ², for each stage.
_OTHER_CLASS = 3.0  # Added to the disagreement of two classes: a detector may name one object in two ways.
_NEIGHBOURS = 16


class Groups(NamedTuple):
    of_sighting: np.ndarray  # (sightings,): the group that each is in.
    points: np.ndarray  # (groups, 3): where each group's object is likeliest to be.
    information: np.ndarray  # (groups, 3, 3)


def merge_sightings(points: np.ndarray, information: np.ndarray, frames: np.ndarray, classes: np.ndarray) -> Groups:
    """Takes each sighting's point (N, 3), information (N, 3, 3), frame (N,) and class (N,)."""
    groups = Groups(np.arange(len(points)), points, information)
    if not len(points):
        return groups
    for allowed in _ALLOWED_DISAGREEMENTS:
        while True:
            joins = _choose_joins(_agreeing_pairs(groups, classes, allowed), groups, frames)
            if not joins:
                break
            groups = _join(groups, np.array(joins))
    return groups


def _agreeing_pairs(groups: Groups, classes: np.ndarray, allowed: float) -> np.ndarray:
    """(P, 2): the pairs of groups whose disagreement is under `allowed`, the least first."""
    # Neighbouring frames' errors are alike, so a group is less sure than the sum of its sightings.
    sizes = np.bincount(groups.of_sighting)
    covariances = np.linalg.inv(groups.information / np.sqrt(sizes)[:, None, None])
    first, second = _near_on_the_map(groups.points, covariances, allowed)

    # χ² is the squared gap, in units of the two groups' joint error in its direction.
    gaps = groups.points[first] - groups.points[second]
    joint_covariances = covariances[first] + covariances[second]
    chi_squared = (gaps * np.linalg.solve(joint_covariances, gaps[..., None])[..., 0]).sum(1)

    class_of_group = np.empty(len(sizes), classes.dtype)
    class_of_group[groups.of_sighting] = classes  # Any one sighting's.
    disagreements = chi_squared + _OTHER_CLASS * (class_of_group[first] != class_of_group[second])
    best_first = np.argsort(disagreements, kind="stable")
    return np.column_stack([first, second])[best_first[disagreements[best_first] < allowed]]


def _near_on_the_map(points: np.ndarray, covariances: np.ndarray, allowed: float) -> tuple[np.ndarray, np.ndarray]:
    """A quick first cut, as two arrays of indices: pairs that lie further apart cannot agree."""
    map_variances = covariances[:, 0, 0] + covariances[:, 1, 1]
    furthest = np.sqrt(allowed * 2 * map_variances.max())
    first, second = neighbours(points[:, :2], furthest, _NEIGHBOURS)
    squared_gaps = np.square(points[first, :2] - points[second, :2]).sum(1)
    is_near = squared_gaps < allowed * (map_variances[first] + map_variances[second])
    return first[is_near], second[is_near]


def _choose_joins(pairs: np.ndarray, groups: Groups, frames: np.ndarray) -> list[tuple[int, int]]:
    """Takes the pairs in order. A group joins once in a round, since joining moves it."""
    frames_of_group: list[set[int]] = [set() for _ in groups.points]
    for group, frame in zip(groups.of_sighting.tolist(), frames.tolist(), strict=True):
        frames_of_group[group].add(frame)

    joins, joined = [], set[int]()
    for first, second in pairs.tolist():
        if first not in joined and second not in joined and frames_of_group[first].isdisjoint(frames_of_group[second]):
            joins.append((first, second))
            joined.update((first, second))
    return joins


def _join(groups: Groups, joins: np.ndarray) -> Groups:
    """The product of two Gaussians: their information adds, and the point is their mean, weighted by it."""
    kept, absorbed = joins.T
    information, points = groups.information.copy(), groups.points.copy()
    information[kept] += groups.information[absorbed]
    pull = groups.information[absorbed] @ (groups.points[absorbed] - groups.points[kept])[..., None]
    points[kept] += np.linalg.solve(information[kept], pull)[..., 0]

    # The groups that remain are numbered from 0 again.
    owner = np.arange(len(points))
    owner[absorbed] = kept
    remaining, new_number = np.unique(owner, return_inverse=True)
    return Groups(new_number[groups.of_sighting], points[remaining], information[remaining])
