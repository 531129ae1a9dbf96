"""Puts each frame on a site's map: by its pictures if it can be registered, else by its metadata."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pyproj import CRS, Proj
from pyproj.exceptions import ProjError
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from aqfnet_d2.progress import Progress
from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.placement import Placement, by_block, by_coordinates, by_metadata, near_the_camera
from aqfnet_d2.surveying.registration import Prior, corrected_priors, register
from aqfnet_d2.surveying.views import Camera, Orthophoto, attitude

DEFAULT_POSITION_ERROR = 1.0
_SITE_GAP = 400.0  # Metres. Frames that no chain of such steps joins are on different maps.
_EARTH_RADIUS = 6_371_000.0
_LOWEST_FLIGHT = 3.0  # Metres. A lower height was measured from a hill or a roof, or the drone was not flying.
_LEVEL, _LOOKS_OUT = -5.0, -45.0  # Degrees of pitch.
_USUAL_FOCAL_LENGTH = 0.9  # In frame widths.


@dataclass(frozen=True)
class Site:
    crs: CRS  # Metres east and north of a point in it.
    placements: dict[int, Placement]  # By the frame's index.

    def coordinates(self, places: np.ndarray) -> np.ndarray:
        """(N, 2) on the map to longitude and latitude, WGS 84."""
        return np.column_stack(Proj(self.crs)(places[:, 0], places[:, 1], inverse=True))


def place_frames(
    frames: Sequence[SurveyFrame], height: float | None, position_error: float | None, progress: Progress
) -> tuple[list[Site], dict[int, str]]:
    """The sites, largest first; and why each other frame is unplaced."""
    positions = np.array(list(map(_position, frames))).reshape(-1, 2)
    lacks = dict.fromkeys(np.flatnonzero(~np.isfinite(positions).all(1)).tolist(), "no GPS position")
    sites = []
    for members in _group_by_site(positions):
        longitude, latitude = positions[members[len(members) // 2]]
        crs = CRS(proj="tmerc", lon_0=round(longitude, 5), lat_0=round(latitude, 5), datum="WGS84")
        placements = {
            index: by_coordinates(Orthophoto(georeference, crs), frames[index].size)
            for index in members
            if (georeference := frames[index].georeference)
        }
        if photos := [index for index in members if index not in placements]:
            places = np.column_stack(Proj(crs)(*positions[photos].T))
            results = _place_photos([frames[index] for index in photos], places, height, position_error, progress)
            for index, result in zip(photos, results, strict=True):
                if isinstance(result, Placement):
                    placements[index] = result
                else:
                    lacks[index] = result
        if placements:
            sites.append(Site(crs, dict(sorted(placements.items()))))
    return sorted(sites, key=lambda site: -len(site.placements)), dict(sorted(lacks.items()))


def _position(frame: SurveyFrame) -> tuple[float, float]:
    """Longitude and latitude, or NaN."""
    if frame.georeference is None:
        return frame.shot.longitude, frame.shot.latitude
    try:
        origins, _ = Orthophoto(frame.georeference, CRS("EPSG:4326")).rays(np.array([frame.size[::-1]]) / 2)
        return origins[0, 0], origins[0, 1]
    except ProjError:  # Local coordinates, which are nowhere on the earth.
        return math.nan, math.nan


def _group_by_site(positions: np.ndarray) -> list[list[int]]:
    known = np.flatnonzero(np.isfinite(positions).all(1))
    if not len(known):
        return []
    longitude, latitude = np.radians(positions[known]).T
    in_space = np.column_stack(
        [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    )
    # Frames are first gathered in cells, since a flight has too many pairs within reach of each other.
    cells, cell_of = np.unique((in_space * _EARTH_RADIUS / (_SITE_GAP / 4)).round(), axis=0, return_inverse=True)
    near = KDTree(cells).query_pairs(4, output_type="ndarray")
    count, site_of = csgraph.connected_components(sparse.coo_array((np.ones(len(near)), near.T), (len(cells),) * 2))
    return [known[site_of[cell_of] == site].tolist() for site in range(count)]


def _place_photos(
    frames: list[SurveyFrame],
    places: np.ndarray,
    height: float | None,
    position_error: float | None,
    progress: Progress,
) -> list[Placement | str]:
    """Each frame's placement, or why it has none."""
    altitudes, altitude_error = _altitudes(frames)
    priors = [
        _prior(frame, np.append(place, altitude), altitude_error, height, position_error)
        for frame, place, altitude in zip(frames, places, altitudes, strict=True)
    ]
    features = [frame.features for frame in frames if frame.features is not None]
    blocks = register(priors, features, progress)
    registered = {index: placement for block in blocks for index, placement in by_block(block, priors).items()}
    if firm := [block for block in blocks if block.is_firm] or blocks:
        priors = corrected_priors(priors, firm)
    return [
        registered.get(index) or _place_alone(frame, prior)
        for index, (frame, prior) in enumerate(zip(frames, priors, strict=True))
    ]


def _place_alone(frame: SurveyFrame, prior: Prior) -> Placement | str:
    """For a frame whose picture matches no other."""
    if frame.shot.pitch > _LOOKS_OUT and 0 < frame.shot.height < _LOWEST_FLIGHT:
        return near_the_camera(prior.camera)
    if not (prior.has_tilt and prior.has_heading):
        return "no gimbal angles that can be believed, and its picture matches no other"
    if math.isnan(prior.height):
        return "no height above the ground, and its picture matches no other"
    return by_metadata(prior)


def _altitudes(frames: list[SurveyFrame]) -> tuple[np.ndarray, float]:
    """Each camera's altitude on one scale, and their error. The barometer's are the steadiest."""
    for values, error in (([f.shot.height for f in frames], 0.5), ([f.shot.altitude for f in frames], 2.0)):
        if np.isfinite(values).mean() > 0.5:
            return np.nan_to_num(values, nan=float(np.nanmedian(values))), error
    return np.zeros(len(frames)), 3.0


def _prior(
    frame: SurveyFrame, centre: np.ndarray, altitude_error: float, height: float | None, position_error: float | None
) -> Prior:
    shot = frame.shot
    # A gimbal that claims to look at the horizon is more often unrecorded than right.
    has_tilt = shot.pitch < _LEVEL and math.isfinite(shot.roll)
    has_heading, has_lens = math.isfinite(shot.yaw), shot.focal_length > 0
    rotation = attitude(np.nan_to_num(shot.yaw), *((shot.pitch, shot.roll) if has_tilt else (-90, 0)))
    receiver_error = max(shot.position_error, 0.1) if shot.position_error > 0 else DEFAULT_POSITION_ERROR
    return Prior(
        camera=Camera(
            centre, rotation, shot.focal_length if has_lens else _USUAL_FOCAL_LENGTH * max(frame.size), frame.size
        ),
        position_error=position_error or receiver_error,
        altitude_error=altitude_error,
        height=height or (shot.height if shot.height >= _LOWEST_FLIGHT else math.nan),
        height_error=0.03 if height else 0.15,
        focal_error=0.03 if has_lens else 0.4,
        has_tilt=has_tilt,
        has_heading=has_heading,
    )
