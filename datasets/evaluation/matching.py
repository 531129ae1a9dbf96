"""Greedy matching of detections to the truth, for all images at once."""

import numpy as np

from aqfnet_d2.boxes import Overlaps


def match_greedily(pairs: Overlaps, detections: int) -> np.ndarray:
    """Each detection, in order, takes its first free truth. Returns (detections,) truth indices, or -1.

    `pairs` are of a detection and a truth. A round settles every detection whose first choice no earlier detection
    could still want.
    """
    matches = np.full(detections, -1)
    while len(pairs.first):
        first_choice = np.diff(pairs.first, prepend=-1) > 0
        first_claim = np.unique(pairs.second, return_index=True)[1]
        settled = pairs.rows(first_claim[first_choice[first_claim]])
        matches[settled.first] = settled.second
        pairs = pairs.rows((matches[pairs.first] < 0) & ~np.isin(pairs.second, settled.second))
    return matches
