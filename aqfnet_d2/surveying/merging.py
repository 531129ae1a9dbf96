"""Which sightings are the same fixed object.

A sighting puts its object on a ray, at about the height of the ties around it: a long, thin Gaussian. Two sightings
are one object if their Gaussians cross, as they do for a treetop or a roof even where their points on the ground are
metres apart. Groups grow from the surest pairs outwards, and never take two sightings from one frame.
"""

from typing import NamedTuple

import numpy as np

from aqfnet_d2.surveying.alignment import neighbours

_GATES = (2.0, 6.0, 14.0, 25.0)  # The disagreement, as χ², that a join may have, in each stage.
_OTHER_CLASS = 3.0  # Added to it for two classes.
_NEIGHBOURS = 16


class Groups(NamedTuple):
    """Each group's object is at `points`, with the inverse covariance `information`."""

    of_sighting: np.ndarray  # (sightings,)
    points: np.ndarray  # (groups, 3)
    information: np.ndarray  # (groups, 3, 3)


def merge_sightings(points: np.ndarray, information: np.ndarray, frames: np.ndarray, classes: np.ndarray) -> Groups:
    """Takes each sighting's likeliest point (N, 3) and its inverse covariance (N, 3, 3)."""
    groups = Groups(np.arange(len(points)), points, information)
    for gate in _GATES if len(points) else ():
        while len(joins := _choose_joins(groups, frames, classes, gate)):
            groups = _join(groups, joins)
    return groups


def _choose_joins(groups: Groups, frames: np.ndarray, classes: np.ndarray, gate: float) -> np.ndarray:
    """(J, 2): pairs of groups that agree within the gate, the surest first, with each group in one at most."""
    count = len(groups.points)
    # Neighbouring frames' errors are alike, so a group is less sure than the sum of its sightings.
    sizes = np.bincount(groups.of_sighting)
    covariance = np.linalg.inv(groups.information / np.sqrt(sizes)[:, None, None])
    level_variance = covariance[:, 0, 0] + covariance[:, 1, 1]
    first, second = neighbours(groups.points[:, :2], np.sqrt(2 * gate * level_variance.max()), _NEIGHBOURS)
    gaps = groups.points[first] - groups.points[second]
    near = np.square(gaps[:, :2]).sum(1) < gate * (level_variance[first] + level_variance[second])
    first, second, gaps = first[near], second[near], gaps[near]

    scaled_gaps = np.linalg.solve(covariance[first] + covariance[second], gaps[..., None])[..., 0]
    class_of = np.empty(count, classes.dtype)
    class_of[groups.of_sighting] = classes
    disagreement = (gaps * scaled_gaps).sum(1) + _OTHER_CLASS * (class_of[first] != class_of[second])
    order = np.argsort(disagreement, kind="stable")[: (disagreement < gate).sum()]

    seen_in: list[set[int]] = [set() for _ in range(count)]
    for group, frame in zip(groups.of_sighting.tolist(), frames.tolist(), strict=True):
        seen_in[group].add(frame)
    joins, taken = [], set[int]()
    for pair in zip(first[order].tolist(), second[order].tolist(), strict=True):
        if taken.isdisjoint(pair) and seen_in[pair[0]].isdisjoint(seen_in[pair[1]]):
            joins.append(pair)
            taken.update(pair)
    return np.array(joins)


def _join(groups: Groups, joins: np.ndarray) -> Groups:
    """The product of two Gaussians: information adds, and the point is the mean weighted by it."""
    kept, absorbed = joins.T
    information, points = groups.information.copy(), groups.points.copy()
    information[kept] += groups.information[absorbed]
    pull = groups.information[absorbed] @ (groups.points[absorbed] - groups.points[kept])[..., None]
    points[kept] += np.linalg.solve(information[kept], pull)[..., 0]

    owner = np.arange(len(points))
    owner[absorbed] = kept
    remaining, renumbered = np.unique(owner, return_inverse=True)
    return Groups(renumbered[groups.of_sighting], points[remaining], information[remaining])
