"""The page's pictures: mosaics, whole frames and close-ups, from one more reading of each frame.

The page holds the mosaics and every close-up, so it works alone. Whole frames go into it too, those of the worst
findings first, until their room is used up; the rest go into a folder beside it.
"""

import hashlib
import logging
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.errors import InputError
from aqfnet_d2.output_folder import OutputFolder
from aqfnet_d2.pictures import open_frame
from aqfnet_d2.pictures.frame import Window
from aqfnet_d2.progress import Progress
from aqfnet_d2.reports.pages import data_url
from aqfnet_d2.surveying.findings import Finding
from aqfnet_d2.surveying.report.mosaic import Mosaic, Outlines, Patch, geotiff_name
from aqfnet_d2.surveying.report.rendering import HEAT, Rendering, palette
from aqfnet_d2.surveying.result import Survey

FRAME_ROOM = 9_000_000  # Bytes of whole frames in the page, less what its findings take.
_BYTES_PER_FINDING = 1400
_FRAME_SIDE, _TWIN_SIDE = 2000, 1600
_CLOSE_UP_PIXELS, _CLOSE_UP_SIDES = 20e6, (48, 192)  # Of all close-ups together; the least and most for one.
_GEOTIFF_PIXELS, _MAP_PIXELS = 32e6, 10e6  # Of all sites together.
_LEAST_SITE_SHARE = 0.02

logger = logging.getLogger(__name__)


@dataclass
class _Rendered:
    index: int
    facts: dict[str, Any] = field(default_factory=dict)
    jpegs: dict[str, bytes] = field(default_factory=dict)  # The `whole` frame, and its `twin`.
    close_ups: dict[int, dict[str, Any]] = field(default_factory=dict)  # By finding.
    patches: dict[int, Patch] = field(default_factory=dict)  # By site.


def write_pictures(survey: Survey, outlines: list[Outlines], out: OutputFolder, progress: Progress) -> dict[str, Any]:
    """Writes the GeoTIFFs and frames/. Returns what the page is to hold."""
    placed_count = sum(len(site.placements) for site in survey.sites)
    shares = [max(len(site.placements) / placed_count, _LEAST_SITE_SHARE) for site in survey.sites]
    mosaics = {
        number: Mosaic(site, outlines[number], survey.frames, _GEOTIFF_PIXELS * shares[number])
        for number, site in enumerate(survey.sites)
        if outlines[number]
    }
    renderer = _Renderer(survey, mosaics)
    results = map_ahead(renderer, renderer.order, 4, lambda index: max(1, np.prod(survey.frames[index].size) / 4e6))

    frames: dict[int, dict[str, Any]] = {}
    close_ups: dict[int, dict[str, Any]] = {}
    room = FRAME_ROOM - _BYTES_PER_FINDING * (len(survey.findings) + len(survey.candidates))
    for result in progress(results, "Writing the report", len(renderer.order), "frame"):
        for role, jpeg in result.jpegs.items():
            room -= len(jpeg)
            result.facts[role] = data_url(jpeg, "jpeg") if room >= 0 else _write_beside(jpeg, out)
        frames[result.index] = result.facts
        close_ups |= result.close_ups
        for number, patch in result.patches.items():
            mosaics[number].add(patch)

    maps = {}
    for number, mosaic in mosaics.items():
        out.file(geotiff_name(number)).write_bytes(mosaic.geotiff())
        url = _webp_url(mosaic.with_alpha(_MAP_PIXELS * shares[number]), 70)
        maps[number] = {"url": url, "bounds": mosaic.bounds, "span": mosaic.span}
    return {"frames": frames, "closeUps": close_ups, "mosaics": maps, "palette": palette(HEAT)}


class _Renderer:
    """Makes all the pictures that come from one frame."""

    def __init__(self, survey: Survey, mosaics: dict[int, Mosaic]) -> None:
        self.survey, self.mosaics = survey, mosaics
        findings = survey.findings + survey.candidates
        self.side = int(np.clip((_CLOSE_UP_PIXELS / max(1, len(findings))) ** 0.5, *_CLOSE_UP_SIDES))
        self.best_seen_in: dict[int, list[Finding]] = defaultdict(list)
        for finding in findings:
            self.best_seen_in[finding.sightings[0].frame].append(finding)
        self.shown = dict.fromkeys([*self.best_seen_in, *(s.frame for f in findings for s in f.sightings)])
        self.order = list(dict.fromkeys([*self.shown, *(i for mosaic in mosaics.values() for i in mosaic.outlines)]))

    def __call__(self, index: int) -> _Rendered:
        result = _Rendered(index)
        try:
            self._fill(result)
        except InputError as error:  # The survey is not thrown away for a file that went missing meanwhile.
            logger.warning("left out of the report's pictures: %s", error)
        return result

    def _fill(self, result: _Rendered) -> None:
        index, frame = result.index, self.survey.frames[result.index]
        rendering = Rendering(frame, self.survey.settings.conditions)
        result.patches = {
            n: mosaic.patch(index, rendering) for n, mosaic in self.mosaics.items() if index in mosaic.outlines
        }
        if index not in self.shown:
            return
        result.facts["span"] = rendering.span
        result.jpegs["whole"] = _jpeg(rendering.paint(rendering.whole, _FRAME_SIDE))
        for finding in self.best_seen_in.get(index, []):
            window = _surroundings(finding.sightings[0].box, rendering.size, self.side)
            url = _webp_url(rendering.paint(window, self.side), 85)
            result.close_ups[finding.number] = {"url": url, "window": window}
        if frame.twin:
            twin = open_frame(frame.twin.path)
            result.jpegs["twin"] = _jpeg(twin.overview(_TWIN_SIDE))
            result.facts |= {"twinName": frame.twin.name, "twinSize": twin.size[::-1]}


def _surroundings(box: list[float], size: tuple[int, int], side: int) -> Window:
    """A square around a box, within the frame."""
    corners = np.reshape(box, (2, 2))
    longest = (corners[1] - corners[0]).max()
    reach = int(min(max(_CLOSE_UP_SIDES[0], 1.6 * longest, min(6 * longest, side)), *size))
    left, top = (corners.mean(0) - reach / 2).clip(0, np.array(size[::-1]) - reach).astype(int).tolist()
    return left, top, left + reach, top + reach


def _write_beside(jpeg: bytes, out: OutputFolder) -> str:
    """Named by its content, so that a page never shows a picture from another survey."""
    name = f"frames/{hashlib.blake2b(jpeg, digest_size=8).hexdigest()}.jpg"
    out.file(name).write_bytes(jpeg)
    return name


def _jpeg(picture: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 80, cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1].tobytes()


def _webp_url(picture: np.ndarray, quality: int) -> str:
    return data_url(cv2.imencode(".webp", picture, [cv2.IMWRITE_WEBP_QUALITY, quality])[1].tobytes(), "webp")
