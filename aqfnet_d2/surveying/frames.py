"""What a survey keeps of each frame once its pixels are gone."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from aqfnet_d2.boxes import unrepeated
from aqfnet_d2.detections import Detections
from aqfnet_d2.fingerprints import fingerprint
from aqfnet_d2.pictures import Frame
from aqfnet_d2.pictures.radiometry import Conditions
from aqfnet_d2.pictures.shot import Shot
from aqfnet_d2.surveying.heat import Heat, measure_heat
from aqfnet_d2.surveying.registration import Features, find_features

_REPEAT_IOU = 0.5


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
        )
