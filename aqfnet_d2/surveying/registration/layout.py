"""A first solution, as if the ground were flat: each frame's heading, height and place.

Points on the ground are complex numbers, east + i·north. A frame's `spread` takes its levelled picture, which is the
ground as seen from a height of 1, to metres. So its angle corrects the heading, and its size is the height.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import spsolve

from aqfnet_d2.surveying.registration.matching import Ties
from aqfnet_d2.surveying.registration.pairs import Pair
from aqfnet_d2.surveying.registration.priors import Prior, stations
from aqfnet_d2.surveying.views import Camera, attitude, turned_left

_STEP_ERROR = 0.02  # Between two frames: in radians, as a share of the scale, and in heights.
_HEIGHT_DRIFT = 0.2
_DISAGREEMENT = 2.5  # Standard deviations, beyond which metadata is not believed.
_USELESS_ERROR = 0.6  # Of the scale as a share, or of the heading in radians.
_ROUNDS = 8


class Layout(NamedTuple):
    cameras: list[Camera]
    heights: np.ndarray  # Above the ground.
    believes_tilt: bool
    height_error: float  # As a share, common to all frames.
    heading_error: float  # Radians.


class Steps(NamedTuple):
    """For each pair, the second levelled picture's point z is the first one's `ratio`·z + `offset`."""

    ratio: np.ndarray
    offset: np.ndarray
    misfit: float  # The median over the pairs.


def lay_out(priors: list[Prior], ties: dict[Pair, Ties]) -> Layout | None:
    """For frames that ties connect. None if neither their GPS track nor their metadata gives a scale and a heading."""
    stated = [prior.camera for prior in priors]
    downward = [replace(camera, rotation=_looking_down(camera.rotation)) for camera in stated]
    as_stated, as_downward = _steps(stated, ties), _steps(downward, ties)
    believes_tilt = not as_downward.misfit < 0.7 * as_stated.misfit
    cameras, steps = (stated, as_stated) if believes_tilt else (downward, as_downward)

    pairs, places = np.array(list(ties)), stations(priors) @ [1, 1j, 0]
    incidence = _incidence(pairs, len(priors))
    position_errors = np.array([prior.position_error for prior in priors])
    relative_spreads = _relative_spreads(incidence, ties, steps.ratio)
    relative_steps = relative_spreads[pairs[:, 0]] * steps.offset
    shape = _robust_solve(incidence, relative_steps, _STEP_ERROR, np.zeros(len(priors)), 1e3)

    found = _common_spread(priors, relative_spreads, *_fit_to_track(shape, places, position_errors))
    if found is None:
        return None
    common, height_error, heading_error = found
    centres = _robust_solve(incidence, common * relative_steps, _STEP_ERROR * abs(common), places, position_errors)
    spreads = common * relative_spreads
    cameras = [
        replace(
            camera, centre=np.array([c.real, c.imag, camera.centre[2]]), rotation=turned_left(camera.rotation, turn)
        )
        for camera, c, turn in zip(cameras, centres, np.angle(spreads), strict=True)
    ]
    return Layout(cameras, abs(spreads), believes_tilt, height_error, heading_error)


def _looking_down(rotation: np.ndarray) -> np.ndarray:
    east, north, _ = rotation[:, 0]  # The picture's right-hand side keeps its bearing.
    return attitude(np.degrees(np.arctan2(-north, east)), -90, 0)


def _steps(cameras: list[Camera], ties: dict[Pair, Ties]) -> Steps:
    def levelled(camera: Camera, pixels: np.ndarray) -> np.ndarray:
        directions = camera.rays(pixels)[1]
        return directions @ [1, 1j, 0] / (-directions[:, 2]).clip(0.05)

    fits = []
    for (first, second), tied in ties.items():
        ours, theirs = levelled(cameras[first], tied.first), levelled(cameras[second], tied.second)
        weights = np.ones(len(ours))
        for _ in range(3):
            our_mean, their_mean = (np.average(points, weights=weights) for points in (ours, theirs))
            ratio = np.vdot(weights * (theirs - their_mean), ours - our_mean) / (
                weights @ abs(theirs - their_mean) ** 2
            )
            misfits = abs(ratio * (theirs - their_mean) - (ours - our_mean))
            weights = 1 / (1 + (misfits / (np.median(misfits) + 1e-6)) ** 2)
        fits.append((ratio, our_mean - ratio * their_mean, np.median(misfits) / ours.std()))
    ratios, offsets, misfit = np.array(fits).T
    return Steps(ratios, offsets, float(np.median(misfit.real)))


def _incidence(pairs: np.ndarray, count: int) -> sparse.csr_array:
    """(pairs, frames): takes each frame's value to each pair's second minus its first."""
    identity = sparse.eye_array(count, format="csr")
    return identity[pairs[:, 1]] - identity[pairs[:, 0]]


def _relative_spreads(incidence: sparse.csr_array, ties: dict[Pair, Ties], ratios: np.ndarray) -> np.ndarray:
    """Each frame's spread, up to a common factor."""
    count = incidence.shape[1]
    # Angles are first passed down a tree of the surest pairs, so that what is left to solve for does not wrap round.
    turn_of = dict(zip(ties, np.angle(ratios), strict=True))
    doubts = sparse.csr_array(
        ([1 / tied.support for tied in ties.values()], np.array(list(ties), np.int32).T), (count, count)
    )
    order, parents = csgraph.breadth_first_order(csgraph.minimum_spanning_tree(doubts), 0, directed=False)
    turns = np.zeros(count)
    for frame, parent in zip(order[1:].tolist(), parents[order[1:]].tolist(), strict=True):
        turns[frame] = turns[parent] + (turn_of[parent, frame] if parent < frame else -turn_of[frame, parent])
    left_over = np.angle(ratios * np.exp(-1j * (incidence @ turns)))
    turns += _robust_solve(incidence, left_over, _STEP_ERROR, np.zeros(count), 10.0)
    return np.exp(
        1j * turns + _robust_solve(incidence, np.log(abs(ratios)), _STEP_ERROR, np.zeros(count), _HEIGHT_DRIFT)
    )


def _robust_solve(
    incidence: sparse.csr_array,
    steps: np.ndarray,
    step_error: float,
    prior: np.ndarray,
    prior_error: np.ndarray | float,
) -> np.ndarray:
    """The values that differ by `steps` and lie near `prior`, giving way where either is far out."""
    step_trust, prior_trust = np.ones(len(steps)), np.ones(len(prior))
    for _ in range(_ROUNDS):
        weighted, pull = incidence.T * (step_trust / step_error**2), prior_trust / np.square(prior_error)
        system = (weighted @ incidence + sparse.diags_array(pull)).tocsc()
        values = spsolve(system.astype(steps.dtype), weighted @ steps + pull * prior)
        step_trust = 1 / (1 + abs((incidence @ values - steps) / step_error) ** 2 / 4)
        prior_trust = 1 / (1 + abs((values - prior) / prior_error) ** 2 / 9)
    return values


def _fit_to_track(shape: np.ndarray, places: np.ndarray, errors: np.ndarray) -> tuple[complex, float]:
    """The factor that takes the pictures' track to the GPS track, and its error as a share of it."""
    weights = errors**-2.0
    for _ in range(_ROUNDS):
        ours, theirs = (points - np.average(points, weights=weights) for points in (shape, places))
        lever = weights @ abs(ours) ** 2 + 1e-12
        factor = complex(np.vdot(weights * ours, theirs) / lever) or 1e-9
        misfits = abs(factor * ours - theirs)
        weights = 1 / (errors**2 + misfits**2 * errors**2 / (9 * np.median(misfits) ** 2 + 1e-6))
    return factor, float(lever**-0.5 / abs(factor))


def _common_spread(
    priors: list[Prior], relative: np.ndarray, by_track: complex, track_error: float
) -> tuple[complex, float, float] | None:
    """The common factor of the spreads, with the errors of its size and of its angle.

    The metadata has a say only where the GPS track does not contradict it, as when the drone hardly moved.
    """
    has_heading = np.array([prior.has_heading for prior in priors])
    stated_heights = np.array([prior.height for prior in priors]) / abs(relative)
    stated_heights = stated_heights[stated_heights > 0]
    height_error = max(np.hypot(prior.height_error, prior.focal_error) for prior in priors)
    scale_gap = np.log(np.median(stated_heights) / abs(by_track)) if len(stated_heights) else np.nan
    heading_gap = -np.angle((relative / abs(relative))[has_heading].sum() * by_track) if has_heading.any() else np.nan

    def settle(gap: float, stated_error: float) -> tuple[float, float]:
        if not abs(gap) < _DISAGREEMENT * np.hypot(track_error, stated_error) and (track_error < 0.3 or np.isnan(gap)):
            return 0.0, track_error
        share = track_error**2 / (track_error**2 + stated_error**2) if track_error < 0.5 else 1.0
        return share * gap, stated_error * share**0.5

    growth, scale_error = settle(scale_gap, height_error)
    turn, heading_error = settle(heading_gap, max(prior.heading_error for prior in priors))
    if max(scale_error, heading_error) > _USELESS_ERROR:
        return None
    return by_track * np.exp(growth + 1j * turn), scale_error, heading_error
