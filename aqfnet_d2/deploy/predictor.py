"""Images in, boxes out."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched, islice
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

import numpy as np
import torch
from detectron2.data.catalog import Metadata
from detectron2.structures import Instances

from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.deploy.runtimes import open_runtime
from aqfnet_d2.deploy.scale import ZoomChooser, is_large
from aqfnet_d2.deploy.tiling import merge_tiles, tile_windows
from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError
from aqfnet_d2.heap import release_holes
from aqfnet_d2.modeling.postprocess import to_detections
from aqfnet_d2.pictures import Frame, Image, open_frame
from aqfnet_d2.pictures.frame import Window, memory_weight
from aqfnet_d2.runtime.resize import resize_runs

DEFAULT_THRESHOLD = 0.5
_GPU_BATCH = 16
_SMALLEST_TILE = 32
_BATCHES_BETWEEN_RELEASES = 50


class View(NamedTuple):
    """One input of the network: a window of a frame."""

    window: Window
    picture: np.ndarray
    seen_at: tuple[int, int]  # The height and width that it is resized to.


class Predictor:
    """Called like Detectron2's `DefaultPredictor`: with a BGR array, or a path; or with a list of them.

    Each query is reported once, under its best class, if its score reaches the threshold. Any number of threads may
    share one predictor.

    Args:
        weights: our checkpoint, an exported .onnx file, or a `transformers` D-FINE folder or hub name.
        threshold: by default the checkpoint's, else 0.5.
        device: by default the GPU if there is one; for an ONNX file, the CPU.
        input_size: a side or (height, width) to run at, in place of the size that the model was trained at.
        tile: by default, a frame much larger than the training images is tiled or reduced, whichever the model's
            response favours. False never tiles; a side or (height, width) always does.
        precision: fp32, fp16 or bf16. By default fp16 on a GPU and fp32 on a CPU; bf16 on OpenVINO if the CPU has it.
        runtime: "pytorch", "openvino" or, for an ONNX file, "onnxruntime". By default a CPU starts on PyTorch, and
            moves to OpenVINO, if that is installed, once there is enough work to repay converting the model.
        compile: use `torch.compile`, which costs minutes for each new batch size.
    """

    def __init__(
        self,
        weights: str | Path,
        threshold: float | None = None,
        device: str | None = None,
        *,
        input_size: int | tuple[int, int] | None = None,
        tile: int | tuple[int, int] | Literal[False] | None = None,
        precision: str | None = None,
        runtime: str | None = None,
        compile: bool = False,
    ) -> None:
        if threshold is not None and not 0 <= threshold <= 1:
            raise InputError(f"threshold {threshold}: must be from 0 to 1")
        if tile is not None and tile is not False and np.min(tile) < _SMALLEST_TILE:
            raise InputError(f"tile {tile}: must be at least {_SMALLEST_TILE} pixels")
        self.runtime = open_runtime(weights, runtime, device, input_size, precision, compile)
        card = self.runtime.card
        self.class_names, self.class_ids = card.class_names, card.class_ids
        self.metadata = Metadata(thing_classes=self.class_names)  # For Detectron2's `Visualizer`.
        self.threshold = next(t for t in (threshold, card.threshold, DEFAULT_THRESHOLD) if t is not None)
        self.tile = tile
        self.batch_size = _GPU_BATCH if self.runtime.device.type == "cuda" else 1

    @overload
    def __call__(self, images: Image) -> dict[str, Instances]: ...
    @overload
    def __call__(self, images: list[Any] | tuple[Image, ...]) -> list[dict[str, Instances]]: ...
    def __call__(self, images: Any) -> Any:
        """`{"instances": Instances}` for each image, on the CPU, by falling score."""
        if not isinstance(images, list | tuple):
            return self._as_instances([open_frame(images)], 1)[0]
        return self._as_instances(map_ahead(open_frame, images, 2 * self.batch_size, memory_weight), len(images))

    def detect(self, frames: Iterable[Frame], expected: int = 1) -> Iterator[tuple[Frame, Detections]]:
        """Each frame with its detections. `expected` is about how many frames there are.

        Frames are cut into one stream of views, so that batches run across frames. Each frame then takes its own
        views' results back from the stream, and merges them.
        """
        waiting: deque[tuple[Frame, np.ndarray]] = deque()
        results = self._look(self._all_views(frames, expected, waiting), self.threshold)
        for first in results:
            frame, windows = waiting.popleft()
            others = list(islice(results, windows[..., 0].size - 1))
            yield frame, _joined([first, *others], windows, frame.size)

    def _as_instances(self, frames: Iterable[Frame], expected: int) -> list[dict[str, Instances]]:
        return [{"instances": found.to_instances()} for _, found in self.detect(frames, expected)]

    def _all_views(self, frames: Iterable[Frame], expected: int, waiting: deque[Any]) -> Iterator[View]:
        """Notes each frame and its windows in `waiting`, before its first view."""
        card = self.runtime.card
        zoom_for = ZoomChooser(self._probe, card.frame_size or [], card.threshold or DEFAULT_THRESHOLD)
        for done, frame in enumerate(frames):
            windows, zoom = self._windows(frame, zoom_for)
            waiting.append((frame, windows))
            self.runtime.expect(windows[..., 0].size * max(expected - done, 1))
            yield from (self._view(frame, window, zoom) for window in windows.reshape(-1, 4).tolist())

    def _windows(self, frame: Frame, zoom_for: ZoomChooser) -> tuple[np.ndarray, float]:
        """The frame's windows (rows, columns, 4), and their zoom."""
        (height, width), trained_on = frame.size, self.runtime.card.frame_size
        whole = np.array([[[0, 0, width, height]]])
        if self.tile and (np.array(frame.size) > self.tile).any():
            return tile_windows(height, width, np.broadcast_to(self.tile, 2).tolist()), 1.0
        if self.tile is not None or not trained_on or not is_large(frame.size, trained_on):
            return whole, 1.0
        zoom = zoom_for(frame)
        tile = [round(side * zoom) for side in trained_on]
        return whole if max(tile) >= max(frame.size) else tile_windows(height, width, tile), zoom

    def _view(self, frame: Frame, window: Window, zoom: float) -> View:
        x1, y1, x2, y2 = window
        seen_at = self.runtime.card.framing(max(1, round((y2 - y1) / zoom)), max(1, round((x2 - x1) / zoom)))
        below, beside = max(y2 - frame.size[0], 0), max(x2 - frame.size[1], 0)
        if not (below or beside):
            return View(window, frame.cut(window, seen_at), seen_at)
        # A frame that is narrower than the tile is filled out with black, so that objects keep their scale.
        part = frame.cut((x1, y1, x2 - beside, y2 - below))
        return View(window, np.pad(part, [(0, below), (0, beside), (0, 0)]), seen_at)

    def _probe(self, frame: Frame, windows: Iterable[Window], zoom: float) -> Iterator[Detections]:
        return self._look((self._view(frame, window, zoom) for window in windows), 0.0)

    def _look(self, views: Iterable[View], threshold: float) -> Iterator[Detections]:
        """Each view's detections, in the pixels of its frame."""
        for number, batch in enumerate(batched(views, self.batch_size), 1):
            if number % _BATCHES_BETWEEN_RELEASES == 0:
                release_holes()
            images = [torch.from_numpy(np.require(v.picture, requirements=["C", "W"])).permute(2, 0, 1) for v in batch]
            inputs = resize_runs(images, [view.seen_at for view in batch], self.runtime.device, bgr=True)
            yield from to_detections(map(self.runtime.run, inputs), [view.window for view in batch], threshold)


def _joined(parts: list[Detections], windows: np.ndarray, size: tuple[int, int]) -> Detections:
    inside = [replace(part, boxes=part.boxes.clip(0, size[::-1] * 2), image_size=size) for part in parts]
    is_whole_frame = windows.ravel().tolist() == [0, 0, *size[::-1]]
    return inside[0] if is_whole_frame else merge_tiles(inside, windows)
