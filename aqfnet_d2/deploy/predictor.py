"""Images in, boxes out."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

import numpy as np
import torch
from detectron2.data.catalog import Metadata
from detectron2.structures import Instances

from aqfnet_d2.concurrency import batched, map_ahead
from aqfnet_d2.deploy.runtimes import open_onnx, open_pytorch
from aqfnet_d2.deploy.tiling import cut, merge_tiles, tile_windows
from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError
from aqfnet_d2.modeling.postprocess import to_instances
from aqfnet_d2.modeling.resize import resize_runs
from aqfnet_d2.modeling.structures import RankedBoxes
from aqfnet_d2.pictures import read_picture
from aqfnet_d2.pictures.frame import memory_weight

Image = np.ndarray | str | Path

DEFAULT_THRESHOLD = 0.5
_GPU_BATCH = 16
_TILE_BEYOND = 2.0  # Times a training image's longer side.
_SMALLEST_TILE = 32


class Predictor:
    """Called like Detectron2's `DefaultPredictor`: with a BGR array, or a path; or with a list of them.

    Each query is reported once, under its best class, if its score reaches the threshold.

    Args:
        weights: our checkpoint, an exported .onnx file, or a `transformers` D-FINE folder or hub name.
        threshold: by default the checkpoint's, else 0.5.
        device: by default the GPU if there is one; for an ONNX file, the CPU.
        input_size: a side or (height, width) to run at, in place of the size that the model was trained at.
        tile: by default, frames over twice as long as the training images are cut into tiles of their size.
            False never tiles; a side or (height, width) always does.
        precision: fp32, fp16 or bf16. By default fp16 on a GPU and fp32 on a CPU; bf16 on OpenVINO if the CPU has it.
        runtime: for an ONNX file, "openvino" or "onnxruntime".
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
        if Path(weights).suffix == ".onnx":
            if input_size is not None or compile:
                raise InputError(f"{weights}: an ONNX file has a fixed input size, and is not compiled")
            self.runtime = open_onnx(Path(weights), runtime, device, precision)
        elif runtime is not None:
            raise InputError(f"{weights}: {runtime} needs an ONNX file; make one with `aqfnet export`")
        else:
            self.runtime = open_pytorch(weights, device, input_size, precision, compile)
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
            return next(self._results([read_picture(images)]))
        return list(self._results(map_ahead(read_picture, images, 2 * self.batch_size, memory_weight)))

    def detect(self, pictures: Iterable[np.ndarray]) -> Iterator[tuple[tuple[int, int], Detections]]:
        """A stream of 8-bit BGR pictures to each one's (height, width) and detections. Batches run across frames."""
        frames: deque[tuple[tuple[int, int], np.ndarray | None]] = deque()

        def views() -> Iterator[np.ndarray]:
            for picture in pictures:
                height, width = picture.shape[:2]
                windows = self._windows(height, width)
                frames.append(((height, width), windows))
                yield from [picture] if windows is None else (cut(picture, w) for w in windows.reshape(-1, 4))

        results = (found for batch in batched(views(), self.batch_size) for found in self._run(batch))
        for found in results:
            size, windows = frames.popleft()
            if windows is not None:
                origins = np.tile(windows.reshape(-1, 4)[:, :2], 2)
                tiles = zip([found, *(next(results) for _ in origins[1:])], origins, strict=True)
                found = merge_tiles(
                    [replace(f, boxes=(f.boxes + o).clip(0, size[::-1] * 2)) for f, o in tiles], windows
                )
            yield size, found

    def _results(self, pictures: Iterable[np.ndarray]) -> Iterator[dict[str, Instances]]:
        for size, found in self.detect(pictures):
            yield {"instances": replace(found, image_size=size).to_instances()}

    def _windows(self, height: int, width: int) -> np.ndarray | None:
        trained_on = self.runtime.card.frame_size
        if self.tile is None and trained_on and max(height, width) > _TILE_BEYOND * max(trained_on):
            return tile_windows(height, width, trained_on)
        if self.tile and (np.array([height, width]) > self.tile).any():
            return tile_windows(height, width, np.broadcast_to(self.tile, 2).tolist())
        return None

    def _run(self, pictures: list[np.ndarray]) -> list[Detections]:
        run, card, device = self.runtime
        images = [
            torch.from_numpy(np.require(picture, requirements=["C", "W"])).permute(2, 0, 1) for picture in pictures
        ]
        sizes = [picture.shape[:2] for picture in pictures]
        batches = resize_runs(images, [card.framing(*size) for size in sizes], device, bgr=True)
        on_host = (RankedBoxes(*(field.cpu() for field in run(batch))) for batch in batches)
        return list(map(Detections.from_instances, to_instances(on_host, sizes, self.threshold)))
