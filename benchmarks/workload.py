"""What the cases share: real images and boxes, and models of random weights."""

import gc
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from detectron2.config import instantiate

from aqfnet_d2.checkpoint import Checkpoint, write_checkpoint
from aqfnet_d2.commands.exporting import export
from aqfnet_d2.components import describe
from aqfnet_d2.datasets.catalog import load_split
from aqfnet_d2.datasets.records import Record, Split
from aqfnet_d2.detections import Detections
from aqfnet_d2.engine.config import apply_overrides, common_config
from aqfnet_d2.modeling import PeakDecoder
from aqfnet_d2.modeling.boxes import from_corners
from aqfnet_d2.modeling.structures import Targets
from aqfnet_d2.pictures import read_picture
from aqfnet_d2.runtime.resize import resize_batch


class Job(NamedTuple):
    run: Callable[[], object]
    items: int  # How many images, or the like, one run handles.


@dataclass
class Workload:
    data: str
    device: torch.device
    scratch: Path
    side: int = 640

    @cached_property
    def split(self) -> Split:
        return load_split(self.data, "train")

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def reset_peak_memory(self) -> None:
        if self.on_gpu:
            torch.cuda.set_device(self.device)  # Also starts CUDA, which a new process has not done yet.
            gc.collect()
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats(self.device)

    def peak_gib(self) -> float:
        """The GPU's, or the process's own."""
        host = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
        return (torch.cuda.max_memory_reserved(self.device) if self.on_gpu else host) / 2**30

    def records(self, count: int) -> list[Record]:
        records = self.split.records
        return [records[i] for i in np.resize(np.random.default_rng(0).permutation(len(records)), count)]

    def files(self, count: int) -> list[str]:
        return [record.file_name for record in self.records(count)]

    def images(self, count: int, side: int | None = None) -> torch.Tensor:
        pictures = [torch.from_numpy(read_picture(file)).permute(2, 0, 1) for file in self.files(count)]
        return resize_batch(pictures, (side or self.side,) * 2, self.device, bgr=True)

    def targets(self, images: int, boxes: int) -> Targets:
        """Real boxes, dealt out so that each image has the same number."""
        corners = np.concatenate([r.boxes / ([r.width, r.height] * 2) for r in self.split.records])
        rows = np.resize(np.arange(len(corners)), images * boxes)
        classes = np.concatenate([record.classes for record in self.split.records])[rows] % 10
        return Targets(from_corners(torch.from_numpy(corners[rows]).float()).numpy(), classes, np.full(images, boxes))

    def scored_images(self, images: int) -> tuple[list[Record], list[Detections]]:
        """400 detections an image, scattered around its real boxes."""
        records, found, rng = (
            [r for r in self.records(2 * images) if len(r.boxes)][:images],
            [],
            np.random.default_rng(0),
        )
        for record in records:
            rows = rng.integers(len(record.boxes), size=400)
            sides = np.tile(record.boxes[rows, 2:] - record.boxes[rows, :2], 2)
            boxes = record.boxes[rows] + rng.uniform(-0.3, 0.3, (400, 4)) * sides
            found.append(Detections(boxes, np.sort(rng.random(400))[::-1], record.classes[rows]))
        return records, found

    def weights(self, model: str, *overrides: str) -> Path:
        path = self.scratch / f"{' '.join([model, *overrides])}.pth"
        if not path.exists():
            torch.manual_seed(0)
            cfg = common_config("recipe")
            cfg.model = common_config("models")[model]
            network = instantiate(apply_overrides(cfg, overrides).model)
            if isinstance(network.detector.decoder, PeakDecoder):  # Every query is used: the dearest case.
                torch.nn.init.zeros_(network.detector.decoder.selection.class_head.bias)
            # With their first statistics, BatchNorms let all features fade to the same value.
            for _ in range(30 if self.side > 128 else 3):
                with torch.no_grad():
                    network.detector.train()(self.images(2, 128).cpu())
            write_checkpoint(Checkpoint(describe(network), network.state_dict(), frame_size=[self.side] * 2), path)
        return path

    def onnx(self, model: str) -> Path:
        path = self.scratch / f"{model}.onnx"
        if not path.exists():
            export(self.weights(model), path)
        return path
