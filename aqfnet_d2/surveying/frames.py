"""What a survey keeps of each frame once its pixels are gone."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import shapely

from aqfnet_d2.boxes import unrepeated
from aqfnet_d2.detections import Detections
from aqfnet_d2.fingerprints import fingerprint
from aqfnet_d2.pictures import Frame
from aqfnet_d2.pictures.frame import WindowedFrame
from aqfnet_d2.pictures.radiometry import Conditions
from aqfnet_d2.pictures.shot import Shot
from aqfnet_d2.surveying.heat import Heat, measure_heat
from aqfnet_d2.surveying.registration import Features, find_features

_REPEAT_IOU = 0.5
_MASK_SIDE = 512


class Twin(NamedTuple):
    """The visible-light picture that the drone took with a thermal frame. It is shown, not searched."""

    path: Path
    name: str


@dataclass
class SurveyFrame:
    path: Path
    name: str
    key: str  # From its content, so that a review finds it again under any name.
    size: tuple[int, int]  # Height and width.
    shot: Shot
    georeference: tuple[Any, Any] | None
    found: Detections
    heat: Heat
    features: Features | None  # None if it has no GPS position, and once it has been placed.
    twin: Twin | None = None
    valid_region: shapely.Geometry | None = None  # In pixels, for an orthomosaic that has gaps or an empty margin.

    @classmethod
    def of(cls, frame: Frame, found: Detections, conditions: Conditions) -> Self:
        assert frame.path is not None
        found = found.best_first()
        found = found[unrepeated(found.boxes, _REPEAT_IOU)]  # One object, boxed twice.
        can_register = frame.shot.has_position and not frame.georeference
        return cls(
            path=frame.path,
            name=frame.name,
            key=f"{fingerprint(frame.path) % 2**48:012x}",
            size=frame.size,
            shot=frame.shot,
            georeference=frame.georeference,
            found=found,
            heat=measure_heat(frame, found.boxes, conditions),
            features=find_features(frame) if can_register else None,
            valid_region=_valid_region(frame) if frame.georeference else None,
        )

    def above(self, threshold: float) -> Self:
        """With only the boxes that score that much."""
        kept = self.found.scores >= threshold
        readings = [self.heat.boxes[row] for row in np.flatnonzero(kept)]
        return replace(self, found=self.found[kept], heat=self.heat._replace(boxes=readings))


def _valid_region(frame: Frame) -> shapely.Geometry | None:
    from rasterio.features import shapes  # rasterio takes a while to import.

    (height, width), step = frame.size, max(1, max(frame.size) // _MASK_SIDE)
    if isinstance(frame, WindowedFrame):
        valid = frame.read((0, 0, width, height), (max(1, height // step), max(1, width // step)))[1]
    else:
        valid = None if frame.valid is None else np.ascontiguousarray(frame.valid[::step, ::step])
    if valid is None:
        return None
    region = shapely.union_all([shapely.geometry.shape(part) for part, _ in shapes(valid.astype(np.uint8), valid)])
    scale = np.divide(frame.size, valid.shape)[::-1]
    return shapely.transform(region.simplify(1), lambda pixels: pixels * scale)
