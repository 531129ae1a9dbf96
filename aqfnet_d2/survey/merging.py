"""Which sightings on the ground are the same fixed object.

A frame's position error moves all of its sightings alike, and can be larger than the gap between two objects. So
the frames are first shifted to agree with each other; only then are near sightings joined.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree

from aqfnet_d2.linking import link

# Distances are in units of the position error.
_SEARCH_RADIUS = 5.0
_TOLERANCES = np.geomspace(1.6, 0.25, 14)  # How far apart two sightings of one object may be, round by round.
_SAME_GAP = 0.3
_ODDS_PER_SUPPORTER = 100.0
_NO_TWIN = 0.003  # The weight of a sighting having no twin in a frame.
_MERGE_RADIUS = 1.6
_CLASS_PENALTY = 0.5
_NEIGHBOURS = 32


def merge_sightings(
    points: np.ndarray, frames: np.ndarray, classes: np.ndarray, position_error: float
) -> tuple[np.ndarray, np.ndarray]:
    """`points` are (N, 2) in metres. Returns each sighting's group, and its place after its frame's shift."""
    if not len(points):
        return np.zeros(0, dtype=np.int64), points
    points = points / position_error
    points = points + _frame_shifts(points, frames, classes)[frames]

    groups = np.arange(len(points))
    while True:  # Later rounds join the clumps of an object that has more sightings than one search returns.
        centres = group_means(points, groups)
        first, second = _neighbours(centres, _MERGE_RADIUS, 8)
        member = np.unique(groups, return_index=True)[1]
        gaps = np.hypot(*(centres[first] - centres[second]).T)
        gaps += _CLASS_PENALTY * (classes[member[first]] != classes[member[second]])
        joined = link(frames, np.stack([first, second], 1)[np.argsort(gaps, kind="stable")], groups)
        if joined.max() == groups.max():
            return groups, points * position_error
        groups = joined


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.stack([np.bincount(groups, column) for column in values.T], 1) / np.bincount(groups)[:, None]


def _neighbours(points: np.ndarray, radius: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    _, nearest = KDTree(points).query(points, most + 1, distance_upper_bound=radius, workers=-1)
    first, rank = np.nonzero((nearest < len(points)) & (nearest != np.arange(len(points))[:, None]))
    return first, nearest[first, rank]


def _frame_shifts(points: np.ndarray, frames: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """(frames, 2), by annealed soft assignment: a sighting is drawn to its likely twin in each other frame, and each
    frame is held to its stated position by the position error."""
    count = frames.max() + 1
    first, second = _neighbours(points, _SEARCH_RADIUS, _NEIGHBOURS)
    apart = frames[first] != frames[second]
    if not apart.any():
        return np.zeros((count, 2))
    first, second = first[apart], second[apart]
    rivals = np.unique(first * count + frames[second], return_inverse=True)[1]  # One frame holds at most one twin.
    gaps = points[first] - points[second]

    frame_pairs, pair_of = np.unique(frames[first] * count + frames[second], return_inverse=True)
    # Two frames' pairs that share one gap are hardly chance. They outbid their rivals, and hold firm from the start.
    keyed = np.column_stack([gaps, pair_of * 10.0])
    support = np.bincount(_neighbours(keyed, _SAME_GAP, 3)[0], minlength=len(gaps))
    likeness = np.where(classes[first] == classes[second], 1.0, 0.1) * _ODDS_PER_SUPPORTER**support
    likeness *= np.exp(-np.square(gaps).sum(1) / 4)  # How likely two position errors are to make such a gap.

    identity = sparse.identity(count, format="csr")
    incidence = identity[frame_pairs // count] - identity[frame_pairs % count]
    shifts = np.zeros((count, 2))
    for tolerance in _TOLERANCES:
        misfit = np.square(gaps + (incidence @ shifts)[pair_of]).sum(1) / tolerance**2
        belief = likeness * np.exp(-misfit / 2)
        weights = (
            belief
            / (np.bincount(rivals, belief)[rivals] + _NO_TWIN)
            / np.where(support, _TOLERANCES[-1], tolerance) ** 2
        )
        system = identity + incidence.T @ sparse.diags(np.bincount(pair_of, weights)) @ incidence
        for axis in (0, 1):
            pull = -(incidence.T @ np.bincount(pair_of, weights * gaps[:, axis]))
            shifts[:, axis] = cg(system, pull, shifts[:, axis], rtol=1e-4, maxiter=200)[0]
    return shifts
