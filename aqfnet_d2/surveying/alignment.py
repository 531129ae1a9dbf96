"""Shifts frames that pictures do not tie together, so that their sightings agree.

A GPS error moves all of a frame's sightings alike, and can be larger than the gap between two objects. Frames, or
whole blocks of them, are therefore moved as rigid pieces before any sightings are joined. Which sighting is whose twin
is not known, so each is drawn softly to all of its candidates, and the pull is sharpened round by round.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.spatial import KDTree

# Distances are in units of the typical error of a piece.
_SEARCH_RADIUS = 5.0
_TOLERANCES = np.geomspace(1.6, 0.25, 14)  # How far apart two sightings of one object may be, round by round.
_SAME_GAP = 0.3
_ODDS_PER_SUPPORTER = 100.0
_ODDS_OF_OTHER_CLASS = 0.1
_ODDS_OF_NO_TWIN = 0.003
_NEIGHBOURS = 32


class Candidates(NamedTuple):
    """Pairs of sightings, in two pieces, that could be one object."""

    gaps: np.ndarray  # (N, 2): from the second to the first.
    odds: np.ndarray
    is_supported: np.ndarray  # Whether other pairs of the same two pieces have the same gap.
    rivals: np.ndarray  # The same number for all of one sighting's candidates in one piece.
    link: np.ndarray  # The row of `linked_pieces` that has their two pieces.
    linked_pieces: np.ndarray  # (L, 2)


def piece_shifts(points: np.ndarray, pieces: np.ndarray, classes: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """(pieces, 2) metres, for sightings at (N, 2) points. `errors` are each piece's, in metres, and hold it back."""
    unit = max(float(errors.max()), 1e-3)
    candidates = _find_candidates(points / unit, pieces, classes)
    shifts = np.zeros((len(errors), 2))
    if not len(candidates.gaps):
        return shifts
    identity = sparse.eye_array(len(errors), format="csr")
    first_minus_second = identity[candidates.linked_pieces[:, 0]] - identity[candidates.linked_pieces[:, 1]]
    stiffness = sparse.diags_array((unit / errors.clip(1e-3)) ** 2)

    for tolerance in _TOLERANCES:
        gaps_now = candidates.gaps + (first_minus_second @ shifts)[candidates.link]
        belief = candidates.odds * np.exp(-np.square(gaps_now / tolerance).sum(1) / 2)
        chance = belief / (np.bincount(candidates.rivals, belief)[candidates.rivals] + _ODDS_OF_NO_TWIN)
        pull = chance / np.where(candidates.is_supported, _TOLERANCES[-1], tolerance) ** 2

        # Springs close each likely gap, against springs that hold each piece where it was.
        system = stiffness + first_minus_second.T * np.bincount(candidates.link, pull) @ first_minus_second
        for axis in (0, 1):
            force = -(first_minus_second.T @ np.bincount(candidates.link, pull * candidates.gaps[:, axis]))
            shifts[:, axis] = cg(system, force, shifts[:, axis], rtol=1e-4, maxiter=200)[0]
    return shifts * unit


def neighbours(points: np.ndarray, radius: float, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each point with each of its `most` nearest others within `radius`, as two arrays of indices."""
    _, nearest = KDTree(points).query(points, most + 1, distance_upper_bound=radius, workers=-1)
    first, rank = np.nonzero((nearest < len(points)) & (nearest != np.arange(len(points))[:, None]))
    return first, nearest[first, rank]


def _find_candidates(points: np.ndarray, pieces: np.ndarray, classes: np.ndarray) -> Candidates:
    first, second = neighbours(points, _SEARCH_RADIUS, _NEIGHBOURS)
    apart = pieces[first] != pieces[second]
    first, second, count = first[apart], second[apart], pieces.max() + 1
    gaps = points[first] - points[second]
    links, link = np.unique(pieces[first] * count + pieces[second], return_inverse=True)
    rivals = np.unique(first * count + pieces[second], return_inverse=True)[1]

    # Two pieces' pairs that share one gap are hardly chance. The third axis keeps other pieces' pairs away.
    supporters = np.bincount(neighbours(np.column_stack([gaps, 10.0 * link]), _SAME_GAP, 3)[0], minlength=len(gaps))
    odds = np.exp(-np.square(gaps).sum(1) / 4)  # Of two pieces' errors making such a gap.
    odds *= _ODDS_PER_SUPPORTER**supporters * np.where(classes[first] == classes[second], 1, _ODDS_OF_OTHER_CLASS)
    return Candidates(gaps, odds, supporters > 0, rivals, link, np.column_stack(np.divmod(links, count)))
