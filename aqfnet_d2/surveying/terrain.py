"""The ground as a smooth surface: heights on a coarse grid."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

LOWEST_RAY = math.radians(10)  # Nearer the horizon, one degree of error moves a point by over half the height.


@dataclass(frozen=True)
class Terrain:
    corner: np.ndarray  # East and north of the first node.
    spacing: float
    heights: np.ndarray  # (nodes east, nodes north)

    @classmethod
    def flat(cls, height: float) -> Self:
        return cls(np.zeros(2), 1.0, np.full((2, 2), height))

    @classmethod
    def around(cls, points: np.ndarray, spacing: float, most_nodes: int) -> Self:
        """A grid that covers (N, 3) points, with each node at the median height of the nearest."""
        corner, extent = points[:, :2].min(0), np.ptp(points[:, :2], axis=0)
        spacing = max(spacing, math.sqrt(extent.prod() / most_nodes))
        shape = (extent // spacing).astype(int) + 2
        nodes = corner + spacing * np.indices(shape).reshape(2, -1).T
        _, nearest = KDTree(points[:, :2]).query(nodes, list(range(1, min(len(points), 50) + 1)))
        return cls(corner, spacing, np.median(points[nearest, 2], 1).reshape(shape))

    def blend(self, places: np.ndarray) -> sparse.csr_array:
        """(N, nodes): the share of each node in the height at each of (N, 2) places. It is level past its edge."""
        shape = np.array(self.heights.shape)
        position = ((np.nan_to_num(places) - self.corner) / self.spacing).clip(0, shape - 1 - 1e-9)
        cell, within = np.divmod(position, 1)
        steps = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
        nodes = (cell[:, None].astype(int) + steps) @ [shape[1], 1]
        shares = np.where(steps, within[:, None], 1 - within[:, None]).prod(2)
        starts = np.arange(0, shares.size + 1, 4)
        return sparse.csr_array((shares.ravel(), nodes.ravel(), starts), (len(places), self.heights.size))

    def height_at(self, places: np.ndarray) -> np.ndarray:
        return self.blend(places) @ self.heights.ravel()

    def meet(self, origins: np.ndarray, directions: np.ndarray, above: float | np.ndarray = 0.0) -> np.ndarray:
        """Where rays come to `above` the ground; NaN for those too near the horizon."""
        falls = np.where(directions[:, 2] <= -math.sin(LOWEST_RAY), -directions[:, 2], np.nan)
        points = origins
        for _ in range(4):
            drop = origins[:, 2] - self.height_at(points[:, :2]) - above
            points = origins + directions * (drop / falls)[:, None]
        return points

    def bending(self) -> sparse.csr_array:
        """Rows that are zero for a plane of any slope: second differences of the heights."""
        east, north = self.heights.shape
        orders = [(2, 0), (1, 1), (0, 2)]
        return sparse.vstack([sparse.kron(_differences(east, e), _differences(north, n)) for e, n in orders], "csr")


def _differences(length: int, order: int) -> sparse.csr_array:
    rows = sparse.eye_array(length, format="csr")
    for _ in range(order):
        rows = rows[1:] - rows[:-1]
    return rows
