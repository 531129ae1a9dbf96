"""Joins sightings of one object from different views: tiles of a frame, or frames of a flight."""

import numpy as np


def link(views: np.ndarray, pairs: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Joins the `pairs` (P, 2) of groups in order, except where that would join two sightings from one view.

    `views` and `groups` (N,) give each sighting's view and its group so far, by default its own. Returns the new
    groups, numbered from 0.
    """
    groups = np.arange(len(views)) if groups is None else groups
    seen_in: list[set[int]] = [set() for _ in range(groups.max(initial=-1) + 1)]
    for group, view in zip(groups.tolist(), views.tolist(), strict=True):
        seen_in[group].add(view)
    parent = list(range(len(seen_in)))

    def root(group: int) -> int:
        while parent[group] != group:
            parent[group] = group = parent[parent[group]]
        return group

    for first, second in zip(*pairs.T.tolist(), strict=True):
        large, small = root(first), root(second)
        if large != small and seen_in[large].isdisjoint(seen_in[small]):
            if len(seen_in[large]) < len(seen_in[small]):
                large, small = small, large
            parent[small] = large
            seen_in[large] |= seen_in[small]
    roots = np.array([root(group) for group in range(len(parent))], dtype=np.int64)
    return np.unique(roots, return_inverse=True)[1][groups]


def best_of_each(groups: np.ndarray, merit: np.ndarray) -> np.ndarray:
    """The index of each group's member of the highest merit."""
    order = np.argsort(-merit, kind="stable")
    return order[np.unique(groups[order], return_index=True)[1]]
