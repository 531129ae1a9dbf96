"""Which frames to compare, and the ties that come of it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import combinations

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import Delaunay, KDTree, QhullError

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.progress import Progress
from aqfnet_d2.surveying.registration.features import Features
from aqfnet_d2.surveying.registration.matching import Ties, match_features
from aqfnet_d2.surveying.registration.priors import Prior, stations
from aqfnet_d2.surveying.registration.triangles import Pair, confirmed

_NEAREST, _NEAREST_IF_APART = 4, 12
_MOVED = 4  # Position errors.


def neighbouring_pairs(places: np.ndarray) -> list[Pair]:
    """By GPS alone, since heights may be wrong. Triangles reach across to the next line however dense one line is."""
    count = len(places)
    pairs = {(index, index + step) for step in (1, 2) for index in range(count - step)}
    pairs |= _nearest_pairs(places, _NEAREST)
    with suppress(QhullError):  # Fewer than three places, or all in one line.
        pairs |= {pair for corners in Delaunay(places).simplices.tolist() for pair in combinations(sorted(corners), 2)}
    return sorted(pairs)


def _nearest_pairs(places: np.ndarray, most: int) -> set[Pair]:
    _, nearest = KDTree(places).query(places, list(range(1, min(len(places), most + 1) + 1)))
    return {(min(a, b), max(a, b)) for a, row in enumerate(nearest.tolist()) for b in row if a != b}


def tie_frames(priors: list[Prior], features: Sequence[Features], progress: Progress) -> dict[Pair, Ties]:
    places = stations(priors)[:, :2]

    def match(pair: Pair) -> Ties | None:
        first, second = pair
        has_moved = np.linalg.norm(places[first] - places[second]) > _MOVED * priors[first].position_error
        return match_features(features[first], features[second], bool(has_moved))

    def match_all(pairs: list[Pair], title: str) -> dict[Pair, Ties]:
        results = progress(map_ahead(match, pairs, 32), title, len(pairs), "pair")
        return {pair: tied for pair, tied in zip(pairs, results, strict=True) if tied}

    pixels, first_tried = [own.pixel for own in features], neighbouring_pairs(places)
    matched = match_all(first_tried, "Matching frames")
    groups = connected(confirmed(matched, pixels), len(places))
    # Where the flight has come apart, frames further off get a try too.
    across = {pair for pair in _nearest_pairs(places, _NEAREST_IF_APART) if not groups.connected(*pair)}
    matched |= match_all(sorted(across.difference(first_tried)), "Matching across gaps")
    return confirmed(matched, pixels)


def connected(pairs: Iterable[Pair], count: int) -> DisjointSet:
    groups = DisjointSet(range(count))
    for pair in pairs:
        groups.merge(*pair)
    return groups
