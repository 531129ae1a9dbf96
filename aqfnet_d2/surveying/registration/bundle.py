"""Bundle adjustment: cameras, lenses, terrain and points, solved together by Levenberg-Marquardt.

Every belief is a `Term` with a Cauchy loss, so that a wrong match, a tree or a bad GPS fix gives way to the rest.
The unknowns other than points lie in one vector: six for each camera (a turn, then a move), two for each lens (the
logarithm of its focal length, then its distortion), and the terrain's nodes.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from aqfnet_d2.surveying.registration.tracks import Tracks
from aqfnet_d2.surveying.terrain import Terrain

_MOST_STEPS = 30
_NEVER_GIVES_WAY = 1e3
_SETTLED = 2e-3  # The share by which a step must lower the cost to be worth another.


@dataclass(frozen=True)
class State:
    rotations: np.ndarray  # (frames, 3, 3)
    centres: np.ndarray  # (frames, 3)
    lenses: np.ndarray  # (lenses, 2)
    terrain: Terrain
    points: np.ndarray  # (points, 3)

    @property
    def first_lens(self) -> int:
        return 6 * len(self.centres)

    @property
    def first_node(self) -> int:
        return self.first_lens + self.lenses.size

    @property
    def unknowns(self) -> int:
        return self.first_node + self.terrain.heights.size

    def moved(self, step: np.ndarray, point_step: np.ndarray) -> Self:
        cameras, lenses, nodes = np.split(step, [self.first_lens, self.first_node])
        turns, moves = np.hsplit(cameras.reshape(-1, 6), 2)
        return type(self)(
            Rotation.from_rotvec(turns).as_matrix() @ self.rotations,
            self.centres + moves,
            self.lenses + lenses.reshape(-1, 2),
            replace(self.terrain, heights=self.terrain.heights + nodes.reshape(self.terrain.heights.shape)),
            self.points + point_step.reshape(-1, 3),
        )


@dataclass(frozen=True)
class Beliefs:
    """All that does not change while solving. Errors are standard deviations."""

    tracks: Tracks  # With pixels counted from each frame's centre.
    lens_of: np.ndarray  # (frames,)
    pixel_errors: np.ndarray  # (frames,)
    expected: State
    camera_errors: np.ndarray  # (frames, 6)
    lens_errors: np.ndarray  # (lenses, 2)
    level_error: float  # Of the terrain as a whole.
    relief: float  # Metres by which the ground departs from the terrain, and the terrain bends from node to node.


class Term(NamedTuple):
    """Residuals in units of their errors, and their derivatives."""

    residuals: np.ndarray  # (N, k). The k of a row give way together.
    scale: float  # The size of a residual that counts for half.
    by_unknowns: sparse.csr_array | None = None  # (N·k, unknowns)
    by_points: sparse.csr_array | None = None  # (N·k, 3·points)

    def cost(self) -> float:
        return float(self.scale**2 * np.log1p(np.square(self.residuals / self.scale).sum(1)).sum())

    def root_weights(self) -> np.ndarray:
        return (1 + np.square(self.residuals / self.scale).sum(1)).repeat(self.residuals.shape[1]) ** -0.5


def adjust(state: State, beliefs: Beliefs, tolerance: float) -> State:
    """`tolerance` multiplies the pixel errors and the relief. A wide one finds the way from a rough start."""
    beliefs = replace(beliefs, pixel_errors=tolerance * beliefs.pixel_errors, relief=tolerance**0.5 * beliefs.relief)
    terms, damping = _terms(state, beliefs), 1e-6
    for _ in range(_MOST_STEPS):
        trial = state.moved(*_step(terms, state, damping))
        trial_terms = _terms(trial, beliefs)
        before, after = (sum(term.cost() for term in group) for group in (terms, trial_terms))
        if not after < before:
            damping *= 30
            if damping > 10:
                break
            continue
        state, terms, damping = trial, trial_terms, max(damping / 10, 1e-9)
        if before - after < _SETTLED * before:
            break
    return state


def _reprojection(state: State, beliefs: Beliefs) -> Term:
    """How far from its pixel each frame sees each of its points."""
    (points, frames, pixels), count = beliefs.tracks, len(beliefs.tracks.points)
    to_camera, lens = state.rotations[frames].transpose(0, 2, 1), beliefs.lens_of[frames]
    focal, distortion = np.exp(state.lenses[lens, :1]), state.lenses[lens, 1:]
    offset = state.points[points] - state.centres[frames]
    local = np.einsum("nij,nj->ni", to_camera, offset)
    depth = local[:, 2:].clip(1e-2)
    straight = (local[:, :2] / depth).clip(-10, 10)
    radius_squared = np.square(straight).sum(1, keepdims=True)
    bend = 1 + distortion * radius_squared
    projected = focal * bend * straight

    by_straight = focal[..., None] * (
        bend[..., None] * np.eye(2) + 2 * np.einsum("ni,nj->nij", distortion * straight, straight)
    )
    straight_by_local = np.concatenate([np.broadcast_to(np.eye(2), (count, 2, 2)), -straight[..., None]], 2)
    by_point = by_straight @ (straight_by_local / depth[..., None]) @ to_camera
    by_turn = np.cross(by_point, offset[:, None])
    by_lens = np.stack([projected, focal * radius_squared * straight], 2)

    errors = beliefs.pixel_errors[frames, None]
    columns = np.hstack([6 * frames[:, None] + np.arange(6), state.first_lens + 2 * lens[:, None] + np.arange(2)])
    return Term(
        (projected - pixels) / errors,
        2.0,
        _blocks(np.concatenate([by_turn, -by_point, by_lens], 2) / errors[..., None], columns, state.unknowns),
        _blocks(by_point / errors[..., None], 3 * points[:, None] + np.arange(3), state.points.size),
    )


def _terms(state: State, beliefs: Beliefs) -> list[Term]:
    expected, heights = beliefs.expected, state.terrain.heights.ravel()
    turns = Rotation.from_matrix(state.rotations @ expected.rotations.transpose(0, 2, 1)).as_rotvec()
    camera_gaps = np.hstack([turns, state.centres - expected.centres])
    level_gaps = heights - expected.terrain.heights.ravel()
    gaps = np.concatenate([camera_gaps.ravel(), (state.lenses - expected.lenses).ravel(), level_gaps])
    node_errors = np.full(len(heights), beliefs.level_error * len(heights) ** 0.5)
    errors = np.concatenate([beliefs.camera_errors.ravel(), beliefs.lens_errors.ravel(), node_errors])
    rows, is_lens = sparse.diags_array(1 / errors, format="csr"), np.zeros(len(gaps), bool)
    is_lens[state.first_lens : state.first_node] = True
    as_expected = Term((gaps / errors)[~is_lens, None], 3.0, rows[~is_lens])
    # From above, a longer lens looks just like a higher flight. If this belief gave way, both would drift.
    same_lens = Term((gaps / errors)[is_lens, None], _NEVER_GIVES_WAY, rows[is_lens])

    def over_nodes(rows: sparse.csr_array) -> sparse.csr_array:
        return sparse.hstack([sparse.csr_array((rows.shape[0], state.first_node)), rows], "csr")

    bending = state.terrain.bending() / beliefs.relief
    is_smooth = Term((bending @ heights)[:, None], 3.0, over_nodes(bending))
    blend, count = state.terrain.blend(state.points[:, :2]) / beliefs.relief, len(state.points)
    by_height = _blocks(np.full((count, 1, 1), 1 / beliefs.relief), 3 * np.arange(count)[:, None] + 2, 3 * count)
    on_ground = Term(
        (state.points[:, 2] / beliefs.relief - blend @ heights)[:, None], 1.0, over_nodes(-blend), by_height
    )
    return [_reprojection(state, beliefs), as_expected, same_lens, is_smooth, on_ground]


def _blocks(values: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
    """(N, k, m) values, whose rows lie in the (N, m) columns, as a sparse (N·k, width)."""
    indices = np.broadcast_to(columns[:, None], values.shape).astype(np.int32).ravel()
    starts = np.arange(0, values.size + 1, values.shape[2], dtype=np.int32)
    return sparse.csr_array((values.ravel(), indices, starts), (len(starts) - 1, width))


def _step(terms: list[Term], state: State, damping: float) -> tuple[np.ndarray, np.ndarray]:
    """A damped Gauss-Newton step. Points touch no other points, so they are eliminated first (Schur's complement)."""
    weights = sparse.diags_array(np.concatenate([term.root_weights() for term in terms]))
    residuals = weights @ np.concatenate([term.residuals.ravel() for term in terms])
    by_unknowns = weights @ sparse.vstack([term.by_unknowns for term in terms], "csr")
    no_points = (sparse.csr_array((term.residuals.size, state.points.size)) for term in terms)
    by_points = weights @ sparse.vstack(
        [n if t.by_points is None else t.by_points for t, n in zip(terms, no_points, strict=True)], "csr"
    )

    point_blocks = (by_points.T @ by_points).tobsr((3, 3))
    point_blocks.data = np.linalg.inv(point_blocks.data * (1 + damping * np.eye(3)) + 1e-9 * np.eye(3))
    point_inverse, coupling = point_blocks.tocsr(), (by_points.T @ by_unknowns).tocsr()
    carried = point_inverse @ coupling
    normal = by_unknowns.T @ by_unknowns
    reduced = normal + sparse.diags_array(damping * normal.diagonal()) - coupling.T @ carried
    point_pull = -(by_points.T @ residuals)
    factors = splu(reduced.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    step = factors.solve(-(by_unknowns.T @ residuals) - carried.T @ point_pull)
    return step, point_inverse @ point_pull - carried @ step
