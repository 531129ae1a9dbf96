"""From ties between pairs of frames to tracks: points that two or more frames see."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from aqfnet_d2.surveying.registration.matching import Ties
from aqfnet_d2.surveying.registration.pairs import Pair

_PER_PAIR = 20  # Ties that are adjusted; more cost time and add little.


class Tracks(NamedTuple):
    """One row for each time that a frame sees a point."""

    points: np.ndarray  # From 0, without gaps.
    frames: np.ndarray
    pixels: np.ndarray  # (N, 2)

    def of_points(self, kept: np.ndarray) -> "Tracks":
        rows = kept[self.points]
        return Tracks((kept.cumsum() - 1)[self.points[rows]], self.frames[rows], self.pixels[rows])


def build_tracks(ties: dict[Pair, Ties]) -> tuple[Tracks, dict[Pair, np.ndarray]]:
    """Also gives the points of each pair's ties."""
    counts = [len(tied.first) for tied in ties.values()]
    frames = np.repeat(list(ties), counts, axis=0)
    pixels = np.concatenate([np.stack([tied.first, tied.second], 1) for tied in ties.values()])
    features = np.concatenate([tied.features for tied in ties.values()])
    # A tie's end is known by its frame and its feature.
    _, first_seen, ends = np.unique(frames * (features.max() + 1) + features, return_index=True, return_inverse=True)
    ends = ends.reshape(-1, 2)
    links = sparse.coo_array((np.ones(len(ends)), tuple(ends.T)), (len(first_seen),) * 2)
    _, points = csgraph.connected_components(links, directed=False)
    tracks = Tracks(points, frames.ravel()[first_seen], pixels.reshape(-1, 2)[first_seen].astype(float))
    return tracks, dict(zip(ties, np.split(points[ends[:, 0]], np.cumsum(counts)[:-1]), strict=True))


def choose_points(tracks: Tracks, points_of: dict[Pair, np.ndarray]) -> np.ndarray:
    """Which points to adjust: for each pair, a few of those that most frames see."""
    lengths = np.bincount(tracks.points)
    merit = lengths + 2 * np.random.default_rng(0).random(len(lengths))
    chosen = np.zeros(len(lengths), bool)
    for points in points_of.values():
        chosen[points[np.argsort(-merit[points])[:_PER_PAIR]]] = True
    return chosen
