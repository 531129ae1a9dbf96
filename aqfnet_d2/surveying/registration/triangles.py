"""Catches ties that have slipped: a point carried from frame A through B to C must land where A's own tie puts it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from aqfnet_d2.surveying.registration.matching import Ties

Pair = tuple[int, int]  # Two frames, the lower first.
_SAME_PLACE = 4.0  # Working pixels.
_FEWEST_POINTS = 3


def confirmed(ties: dict[Pair, Ties], pixels: Sequence[float]) -> dict[Pair, Ties]:
    """A triangle that closes speaks for its three pairs, and one that does not speaks against its weakest.

    `pixels` are the sizes of the frames' working pixels.
    """
    votes: Counter[Pair] = Counter()
    for a, b, c in _triangles(ties):
        sides = (a, b), (b, c), (a, c)
        gaps = _closing_gaps(*(ties[side] for side in sides)) / pixels[c]
        if len(gaps) < _FEWEST_POINTS:
            continue
        if np.median(gaps) < _SAME_PLACE:
            votes.update(sides)
        else:
            votes[min(sides, key=lambda side: ties[side].support)] -= 1
    return {pair: tied for pair, tied in ties.items() if votes[pair] >= (0 if tied.is_sure else 1)}


def _triangles(pairs: Iterable[Pair]) -> Iterator[tuple[int, int, int]]:
    later: dict[int, set[int]] = defaultdict(set)
    for first, second in pairs:
        later[first].add(second)
    return ((a, b, c) for a, b in pairs for c in later[a] & later[b])


def _closing_gaps(ab: Ties, bc: Ties, ac: Ties) -> np.ndarray:
    """For each point that can go both ways from A to C, the pixels between its two arrivals."""
    _, from_a, on_to_c = np.intersect1d(ab.features[:, 1], bc.features[:, 0], return_indices=True)
    _, through_b, direct = np.intersect1d(ab.features[from_a, 0], ac.features[:, 0], return_indices=True)
    return np.linalg.norm(bc.second[on_to_c[through_b]] - ac.second[direct], axis=1)
