"""From a site's frames to blocks: sets of frames that their pictures hold together."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aqfnet_d2.progress import Progress
from aqfnet_d2.surveying.registration.bundle import Beliefs, State, adjust
from aqfnet_d2.surveying.registration.features import Features
from aqfnet_d2.surveying.registration.layout import Layout, lay_out
from aqfnet_d2.surveying.registration.matching import Ties
from aqfnet_d2.surveying.registration.pairs import Pair, connected, tie_frames
from aqfnet_d2.surveying.registration.priors import Prior, stations
from aqfnet_d2.surveying.registration.tracks import Tracks, build_tracks, choose_points
from aqfnet_d2.surveying.terrain import Terrain
from aqfnet_d2.surveying.views import Camera, ray_information

TILT_ERROR = np.radians(1.5)
_UNKNOWN_TILT_ERROR = np.radians(15)
_DISTORTION_ERROR = 0.15
_PIXEL_ERROR = 0.6  # Working pixels.
_RELIEF = 0.012  # As a share of the height.
_WORST_FIT = 4.0  # Errors, in a pixel or in a height, beyond which a point does not fit.
_FITTING_SHARE = 0.3
_RETRIES = 2
_FIRM_HEADING = np.radians(3)


@dataclass(frozen=True)
class Block:
    cameras: dict[int, Camera]  # By the frame's index among those given.
    terrain: Terrain
    tie_heights: dict[int, np.ndarray]  # For each frame, (N, 3): a tie's pixel, and its metres above the terrain.
    pixel_error: float  # How well the ties fit, as a share of a frame's longer side.
    gps_scatter: float  # Metres, on each axis, between where the cameras were and where they say.
    scale_error: float  # As a share, for the block as a whole.
    heading_error: float  # Radians.

    @property
    def is_firm(self) -> bool:
        return self.heading_error < _FIRM_HEADING


def register(priors: list[Prior], features: Sequence[Features], progress: Progress) -> list[Block]:
    """Frames that are in no block could not be registered."""
    pixels, ties = [own.pixel for own in features], tie_frames(priors, features, progress)
    blocks = solve_ties(priors, pixels, ties, progress)

    # A few frames have too short a GPS track to show their scale and heading. A large block lends them its own.
    firm = [block for block in blocks if block.is_firm]
    in_firm = {frame for block in firm for frame in block.cameras}
    other_ties = {pair: tied for pair, tied in ties.items() if in_firm.isdisjoint(pair)}
    if firm and other_ties:
        return firm + solve_ties(corrected_priors(priors, firm), pixels, other_ties, progress)
    return blocks


def corrected_priors(priors: list[Prior], blocks: list[Block]) -> list[Prior]:
    """Each frame's metadata, less the errors that the solved frame nearest to it in time turned out to have."""
    block_of = {frame: block for block in blocks for frame in block.cameras}
    solved = np.array(sorted(block_of))

    def corrected(frame: int, prior: Prior) -> Prior:
        neighbour = int(solved[abs(solved - frame).argmin()])
        block = block_of[neighbour]
        return prior.corrected_like(priors[neighbour], block.cameras[neighbour], block.terrain)

    return [prior if frame in block_of else corrected(frame, prior) for frame, prior in enumerate(priors)]


def solve_ties(
    priors: list[Prior], pixels: list[float], ties: dict[Pair, Ties], progress: Progress, retries: int = _RETRIES
) -> list[Block]:
    """A pair that the rest of its block contradicts has slipped, or is no match at all. It is dropped."""
    groups, blocks = connected(ties, len(priors)), []
    by_group: dict[int, dict[Pair, Ties]] = {}
    for pair, tied in ties.items():
        by_group.setdefault(groups[pair[0]], {})[pair] = tied
    for root, group_ties in by_group.items():
        members = sorted(groups.subset(root))
        place = {frame: index for index, frame in enumerate(members)}
        own_ties = {(place[first], place[second]): tied for (first, second), tied in group_ties.items()}
        own_priors = [priors[frame] for frame in members]
        if (layout := lay_out(own_priors, own_ties)) is None:
            continue
        block, wrong = _solve_block(members, own_priors, np.take(pixels, members), own_ties, layout, progress)
        right = {pair: tied for pair, tied in group_ties.items() if pair not in wrong}
        if wrong and retries:
            blocks += solve_ties(priors, pixels, right, progress, retries - 1)
        elif len(held := max(connected(right, len(priors)).subsets(), key=len)) > 1:
            blocks.append(replace(block, cameras={i: camera for i, camera in block.cameras.items() if i in held}))
    return blocks


def _solve_block(
    members: list[int],
    priors: list[Prior],
    pixels: np.ndarray,
    ties: dict[Pair, Ties],
    layout: Layout,
    progress: Progress,
) -> tuple[Block, set[Pair]]:
    tracks, points_of = build_tracks(ties)
    chosen = choose_points(tracks, points_of)
    state, beliefs = _start(priors, pixels, tracks.of_points(chosen), layout)
    for tolerance in progress((10, 3, 1), "Solving the flight", 3, "round"):
        state = adjust(state, beliefs, tolerance)
    cameras = [
        Camera(centre, rotation, float(np.exp(lens[0])), prior.camera.size, float(lens[1]))
        for centre, rotation, lens, prior in zip(
            state.centres, state.rotations, state.lenses[beliefs.lens_of], priors, strict=True
        )
    ]

    # Now every tie is judged, and not only those that were adjusted.
    points = _triangulate(cameras, tracks, state.terrain, 30 * beliefs.relief, beliefs.pixel_errors)
    seen_points = _by_frame(points[tracks.points], tracks, len(cameras))
    projected = np.concatenate([camera.project(own) for camera, own in zip(cameras, seen_points, strict=True)])
    misfits = np.linalg.norm(projected - tracks.pixels, axis=1) / beliefs.pixel_errors[tracks.frames]
    misfits[np.isnan(misfits)] = np.inf  # Behind the camera.
    fits = np.bincount(tracks.points, misfits > _WORST_FIT) == 0
    above = points[:, 2] - state.terrain.height_at(points[:, :2])
    # A slip along the line of flight shows only as ground that lies far above or below everyone else's.
    on_ground = abs(above) < _WORST_FIT * beliefs.relief
    is_long = np.bincount(tracks.points) > 2
    holds = fits & (on_ground | is_long)
    wrong = {(members[a], members[b]) for (a, b), own in points_of.items() if holds[own].mean() < _FITTING_SHARE}

    rows = np.flatnonzero(fits[tracks.points])
    by_frame = np.split(rows, np.searchsorted(tracks.frames[rows], np.arange(1, len(members))))
    gaps = (state.centres - stations(priors))[:, :2]
    block = Block(
        cameras=dict(zip(members, cameras, strict=True)),
        terrain=state.terrain,
        tie_heights={
            f: np.column_stack([tracks.pixels[r], above[tracks.points[r]]])
            for f, r in zip(members, by_frame, strict=True)
        },
        pixel_error=float(
            min(np.median(misfits), _WORST_FIT) * np.median(beliefs.pixel_errors) / max(priors[0].camera.size)
        ),
        gps_scatter=float(np.sqrt(np.square(gaps).mean())),
        scale_error=layout.height_error,
        heading_error=layout.heading_error,
    )
    return block, wrong


def _start(priors: list[Prior], pixels: np.ndarray, tracks: Tracks, layout: Layout) -> tuple[State, Beliefs]:
    cameras, height, count = layout.cameras, float(np.median(layout.heights)), len(priors)
    centres = np.array([camera.centre for camera in cameras])
    origins, directions = _rays(cameras, tracks)
    on_flat_ground = origins + directions * (layout.heights[tracks.frames] / (-directions[:, 2]).clip(0.15))[:, None]
    points = _sum_by_point(on_flat_ground, tracks) / np.bincount(tracks.points)[:, None]
    footprint = height * max(cameras[0].size) / cameras[0].focal_length
    terrain = Terrain.around(points, footprint / 2, most_nodes=3 * count + 30)

    lens_keys = [(np.log(p.camera.focal_length), p.camera.distortion, *p.camera.size, p.focal_error) for p in priors]
    lenses, lens_of = np.unique(lens_keys, axis=0, return_inverse=True)
    rotations = np.array([camera.rotation for camera in cameras])
    state = State(rotations, centres, lenses[:, :2], terrain, points)

    # Heading and level only keep a block that hardly moved from drifting, so each frame has its share of one belief.
    heading_error = max(layout.heading_error, 0.1) * count**0.5
    tilt_errors = [TILT_ERROR if prior.has_tilt and layout.believes_tilt else _UNKNOWN_TILT_ERROR for prior in priors]
    camera_errors = [
        [tilt, tilt, heading_error, prior.position_error, prior.position_error, prior.altitude_error]
        for prior, tilt in zip(priors, tilt_errors, strict=True)
    ]
    return state, Beliefs(
        tracks=tracks._replace(pixels=tracks.pixels - _frame_centres(priors)[tracks.frames]),
        lens_of=lens_of,
        pixel_errors=_PIXEL_ERROR * pixels,
        expected=replace(state, centres=stations(priors)),
        camera_errors=np.array(camera_errors),
        lens_errors=np.column_stack([lenses[:, -1], np.full(len(lenses), _DISTORTION_ERROR)]),
        level_error=max(layout.height_error, 0.05) * height,
        relief=_RELIEF * height,
    )


def _triangulate(
    cameras: list[Camera], tracks: Tracks, terrain: Terrain, height_error: float, pixel_errors: np.ndarray
) -> np.ndarray:
    """Where each point's rays come nearest. The terrain decides for rays that are nearly parallel."""
    origins, directions = _rays(cameras, tracks)
    on_terrain = np.nan_to_num(terrain.meet(origins, directions))
    focal_lengths = np.array([camera.focal_length for camera in cameras])
    ray_errors = np.linalg.norm(on_terrain - origins, axis=1) * (pixel_errors / focal_lengths)[tracks.frames]
    information = ray_information(directions, ray_errors, np.full(len(origins), height_error))
    pull = np.einsum("nij,nj->ni", information, on_terrain)
    total = _sum_by_point(information.reshape(-1, 9), tracks).reshape(-1, 3, 3)
    return np.linalg.solve(total, _sum_by_point(pull, tracks)[..., None])[..., 0]


def _rays(cameras: list[Camera], tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
    pixels = _by_frame(tracks.pixels, tracks, len(cameras))
    origins, directions = zip(*(camera.rays(own) for camera, own in zip(cameras, pixels, strict=True)), strict=True)
    return np.concatenate(origins), np.concatenate(directions)


def _by_frame(values: np.ndarray, tracks: Tracks, count: int) -> list[np.ndarray]:
    """Rows of tracks come frame by frame."""
    return np.split(values, np.searchsorted(tracks.frames, np.arange(1, count)))


def _sum_by_point(values: np.ndarray, tracks: Tracks) -> np.ndarray:
    return np.column_stack([np.bincount(tracks.points, column) for column in values.T])


def _frame_centres(priors: list[Prior]) -> np.ndarray:
    return np.array([prior.camera.size[::-1] for prior in priors]) / 2
