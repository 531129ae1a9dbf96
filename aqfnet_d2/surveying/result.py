"""What a survey found, and what it did not see. The report is written from this alone."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from aqfnet_d2.listing import Ledger
from aqfnet_d2.pictures.radiometry import Conditions
from aqfnet_d2.surveying.findings import Finding
from aqfnet_d2.surveying.frames import SurveyFrame
from aqfnet_d2.surveying.placing import Site

DEFAULT_SEVERITY_THRESHOLDS = (10.0, 20.0)
Polygon = list[np.ndarray]  # Closed rings of (N, 2) metres on a site's map: its outline, then its holes.


@dataclass(frozen=True)
class Settings:
    """What the survey was run with. None stands for a setting that was left to the files."""

    detector: str = ""  # The name of the weights, or of the file of detections.
    threshold: float = 0.0  # The least score of a finding.
    candidate_threshold: float = 0.0  # The least score of a candidate.
    height: float | None = None  # Metres above the objects.
    position_error: float | None = None  # Metres.
    conditions: Conditions = field(default_factory=Conditions)  # A frame's `heat.scene` has those that applied to it.
    severity_thresholds: tuple[float, float] = DEFAULT_SEVERITY_THRESHOLDS  # The least |ΔT| of medium and of high.


class Coverage(NamedTuple):
    """The ground that one site's frames saw. Areas are in square metres."""

    seen: list[Polygon]
    gaps: list[Polygon]  # Ground among the frames that none of them saw.
    seen_area: float
    gap_area: float


@dataclass(frozen=True)
class Survey:
    """A frame is known everywhere by its index in `frames`, and a site by its index in `sites`."""

    name: str  # The flight's folder.
    class_names: list[str]  # A frame's `found.classes` count into this.
    frames: list[SurveyFrame]  # Those that were inspected, each with its `twin` if it has one.
    sites: list[Site]  # The largest first; none if no frame is placed. Each has its frames' `placements`.
    coverage: list[Coverage]  # One for each site.
    findings: list[Finding]  # Numbered from 1, the worst first.
    candidates: list[Finding]  # Those that score just under the threshold. Their numbers follow the findings'.
    unplaced: dict[int, str] = field(default_factory=dict)  # Why each frame that is on no map is not.
    unread: dict[str, str] = field(default_factory=dict)  # Why each picture that was not inspected was not, by name.
    notes: list[str] = field(default_factory=list)  # Sentences for the reader, such as which kind of frame was used.
    settings: Settings = field(default_factory=Settings)
    ledger: Ledger = field(default_factory=Ledger)  # Every file of the folder.

    @property
    def headline(self) -> str:
        """What was found, and what was not inspected."""
        sentences = [f"{_count(len(self.findings), 'finding')} in {_count(len(self.frames), 'frame')}."]
        if self.unread:
            total = len(self.unread) + len(self.frames)
            sentences.append(f"Not inspected: {len(self.unread):,} of {_count(total, 'picture')}.")
        if self.unplaced:
            sentences.append(f"Not on the map: {_count(len(self.unplaced), 'frame')}.")
        return " ".join(sentences)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
