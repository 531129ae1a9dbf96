"""Which frames to compare, and the ties that come of it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import Delaunay, KDTree, QhullError

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.progress import Progress
from aqfnet_d2.surveying.registration.features import Features
from aqfnet_d2.surveying.registration.matching import Ties, match_features
from aqfnet_d2.surveying.registration.priors import Prior, stations
from aqfnet_d2.surveying.registration.triangles import Pair, confirmed

_NEAREST = 4
_MOVED = 4  # Position errors.


def neighbouring_pairs(places: np.ndarray) -> list[Pair]:
    """By GPS alone, since heights may be wrong. Triangles reach across to the next line however dense one line is."""
    count = len(places)
    pairs = {(index, index + step) for step in (1, 2) for index in range(count - step)}
    _, nearest = KDTree(places).query(places, list(range(1, min(count, _NEAREST + 1) + 1)))
    pairs |= {(index, other) for index, row in enumerate(nearest.tolist()) for other in row}
    with suppress(QhullError):  # Fewer than three places, or all in one line.
        pairs |= {(a, b) for corners in Delaunay(places).simplices.tolist() for a in corners for b in corners}
    ordered = {(min(pair), max(pair)) for pair in pairs if pair[0] != pair[1]}
    return sorted(ordered)


def tie_frames(priors: list[Prior], features: Sequence[Features], progress: Progress) -> dict[Pair, Ties]:
    places = stations(priors)[:, :2]

    def match(pair: Pair) -> Ties | None:
        first, second = pair
        has_moved = np.linalg.norm(places[first] - places[second]) > _MOVED * priors[first].position_error
        return match_features(features[first], features[second], bool(has_moved))

    pairs = neighbouring_pairs(places)
    results = progress(map_ahead(match, pairs, 32), "Matching frames", len(pairs), "pair")
    ties = {pair: tied for pair, tied in zip(pairs, results, strict=True) if tied}
    return confirmed(ties, [own.pixel for own in features])


def connected(pairs: Iterable[Pair], count: int) -> DisjointSet:
    groups = DisjointSet(range(count))
    for pair in pairs:
        groups.merge(*pair)
    return groups
