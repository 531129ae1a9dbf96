"""The ground that a site's frames saw, and the gaps among them."""

from collections.abc import Sequence

import numpy as np
import shapely

from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.placement import CAMERA, Placement
from aqfnet_d2.surveying.placing import Site
from aqfnet_d2.surveying.result import Coverage, Polygon

_LEAST_GAP = 1.0  # Square metres: less than a module.
_ENCLOSED = 0.65  # The share of a gap's border that frames must form. A notch in the flight's ragged edge has less.


def measure_coverage(site: Site, frames: Sequence[SurveyFrame]) -> Coverage:
    footprints = [_footprint(p, frames[index]) for index, p in site.placements.items() if p.placed_by != CAMERA]
    seen = shapely.union_all(footprints)
    if seen.is_empty:
        return Coverage([], [], 0.0, 0.0)
    # The plant's border is not known. A gap is a hole, or a strip up to two frames wide, as between two lines.
    side = float(np.median(shapely.area(footprints))) ** 0.5
    closed = seen.buffer(side).buffer(-side)
    filled = shapely.union_all([shapely.Polygon(part.exterior) for part in _parts(closed)])
    beside_frames = seen.buffer(1e-3)
    unseen = [part for part in _parts(filled.difference(seen)) if part.area >= _LEAST_GAP]
    gaps = [part for part in unseen if part.boundary.intersection(beside_frames).length > _ENCLOSED * part.length]
    return Coverage(list(map(_rings, _parts(seen))), list(map(_rings, gaps)), seen.area, sum(g.area for g in gaps))


def _footprint(placement: Placement, frame: SurveyFrame) -> shapely.Geometry:
    if frame.valid_region is not None:
        return shapely.transform(frame.valid_region, lambda pixels: placement.on_ground(pixels)[:, :2]).buffer(0)
    outline = placement.outline()
    return shapely.MultiPoint(outline[np.isfinite(outline).all(1)]).convex_hull


def _parts(geometry: shapely.Geometry) -> list[shapely.Polygon]:
    return [part for part in shapely.get_parts(geometry) if part.area > 0]


def _rings(polygon: shapely.Polygon) -> Polygon:
    return [np.array(ring.coords) for ring in (polygon.exterior, *polygon.interiors)]
