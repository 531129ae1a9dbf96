"""Checks that speed costs no AP on a trained model: each fast path against eager fp32, and tiling against SAHI."""

import argparse
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from aqfnet_d2 import Predictor
from aqfnet_d2.boxes import box_areas
from aqfnet_d2.checkpoint import read_checkpoint
from aqfnet_d2.checkpoint.loading import load_model
from aqfnet_d2.commands.exporting import export
from aqfnet_d2.datasets.catalog import load_split
from aqfnet_d2.datasets.evaluation.evaluator import score
from aqfnet_d2.datasets.records import Record, Split, read_record
from aqfnet_d2.deploy.tiling import OVERLAP
from aqfnet_d2.detections import Detections
from aqfnet_d2.engine.run_folder import BEST
from aqfnet_d2.modeling.fused import BoxFinder
from aqfnet_d2.modeling.postprocess import best_classes
from aqfnet_d2.pictures import read_picture

Detect = Callable[[np.ndarray], Detections]
_4K = (2160, 3840)
_TILED_THRESHOLD = 0.1


def report(title: str, detect: Detect, split: Split, read: Callable[[Record], np.ndarray]) -> None:
    found, seconds = {}, []
    for record in split.records:
        picture, start = read(record), time.perf_counter()
        found[record.image_id] = detect(picture)
        seconds.append(time.perf_counter() - start)
    scores = score(split, found).scores["coco_500"]
    print(f"| {title} | {scores['AP']:.2f} | {scores['AP50']:.2f} | {1000 * np.median(seconds):,.0f} |", flush=True)


def through(predictor: Predictor) -> Detect:
    return lambda picture: Detections.from_instances(predictor(picture)["instances"])


def fast_paths(weights: Path, split: Split) -> None:
    eager = Predictor(weights, 0, precision="fp32", runtime="pytorch")
    detector = load_model(read_checkpoint(weights)).detector.to(eager.runtime.device)
    eager.runtime = eager.runtime._replace(run=torch.no_grad()(BoxFinder(detector, best_classes)))
    predictors = {
        "Eager, fp32": eager,
        "Predictor, PyTorch": Predictor(weights, 0, runtime="pytorch"),
        "Predictor, bf16": Predictor(weights, 0, precision="bf16"),
    }
    if eager.runtime.device.type == "cpu":
        with tempfile.TemporaryDirectory() as folder:
            export(weights, onnx := Path(folder) / "model.onnx")
            predictors["Predictor, OpenVINO"] = Predictor(weights, 0, runtime="openvino")
            predictors["ONNX Runtime"] = Predictor(onnx, 0, runtime="onnxruntime")
            predictors["The ONNX file on OpenVINO"] = Predictor(onnx, 0, runtime="openvino")
    for title, predictor in predictors.items():
        report(title, through(predictor), split, lambda record: read_picture(record.file_name))


def mosaic(records: list[Record], image_id: int, size: tuple[int, int] = _4K) -> tuple[Record, np.ndarray]:
    """A frame pieced together from images of one size."""
    height, width = records[0].height, records[0].width
    picture, boxes, classes = np.zeros((*size, 3), np.uint8), [], []
    for record, (row, column) in zip(records, np.ndindex(size[0] // height, size[1] // width), strict=False):
        x, y = column * width, row * height
        picture[y : y + height, x : x + width] = read_picture(record.file_name)
        boxes.append(record.boxes + [x, y, x, y])
        classes.append(record.classes)
    corners = np.concatenate(boxes)
    areas, crowd = box_areas(corners), np.zeros(len(corners), bool)
    return Record("", image_id, *size[::-1], corners, np.concatenate(classes), areas, crowd, corners[:0]), picture


def tiling(run: Path, split: Split, frames: int) -> None:
    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    predictor = Predictor(run / BEST, _TILED_THRESHOLD, runtime="pytorch")
    height, width = predictor.runtime.card.frame_size or (640, 640)
    model = AutoDetectionModel.from_pretrained(
        "detectron2",
        model_path=str(run / BEST),
        config_path=str(run / "predictor.yaml"),
        confidence_threshold=_TILED_THRESHOLD,
        device=str(predictor.runtime.device),
    )

    def through_sahi(picture: np.ndarray) -> Detections:
        # Its defaults add a pass over the whole frame and merge boxes into their hull: slower here, and a lower AP.
        options: dict[str, Any] = {"perform_standard_pred": False, "postprocess_type": "NMS", "verbose": 0}
        options |= {"postprocess_match_metric": "IOU"}
        rgb = picture[:, :, ::-1].copy()
        objects = get_sliced_prediction(rgb, model, height, width, OVERLAP, OVERLAP, **options).object_prediction_list
        rows = np.array([[*o.bbox.to_xyxy(), o.score.value, o.category.id] for o in objects]).reshape(-1, 6)
        return Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int)).best_first()

    records, pictures = zip(*(mosaic(split.records[index::frames], index) for index in range(frames)), strict=True)
    for title, detect in (("4K frames, SAHI", through_sahi), ("4K frames, Predictor", through(predictor))):
        report(title, detect, replace(split, records=list(records)), lambda record: pictures[int(record.image_id)])


def scale(weights: Path, split: Split) -> None:
    """Frames four times as long as the training images: enlarged, and pieced together. Each frame decides alone."""
    detect, records = through(Predictor(weights, 0.02)), split.records[: len(split.records) // 16 * 16]
    report("Plain frames", detect, replace(split, records=records), read_record)

    def enlarged(record: Record) -> np.ndarray:
        return cv2.resize(read_picture(record.file_name), (record.width, record.height), interpolation=cv2.INTER_CUBIC)

    large = [replace(r, width=4 * r.width, height=4 * r.height, boxes=4 * r.boxes) for r in records]
    report("Enlarged four times", detect, replace(split, records=large), enlarged)
    size = 4 * records[0].height, 4 * records[0].width
    pieced, pictures = zip(
        *(mosaic(records[i : i + 16], i // 16, size) for i in range(0, len(records), 16)), strict=True
    )
    report(
        "Pieced from 16", detect, replace(split, records=list(pieced)), lambda record: pictures[int(record.image_id)]
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__)
    parser.add_argument("check", choices=["paths", "tiling", "scale"])
    parser.add_argument("--run", type=Path, required=True, help="a training run's output folder")
    parser.add_argument("--data", required=True, help="its validation data")
    parser.add_argument("--frames", type=int, default=3, help="how many 4K frames to piece together")
    args = parser.parse_args()
    classes = read_checkpoint(args.run / BEST).architecture
    split = load_split(args.data, "val").with_classes(classes["class_names"], classes["class_ids"])
    print("| Path | AP, COCO 500 | AP50 | Median, ms |\n|---|--:|--:|--:|")
    if args.check == "paths":
        fast_paths(args.run / BEST, split)
    elif args.check == "scale":
        scale(args.run / BEST, split)
    else:
        tiling(args.run, split, args.frames)


if __name__ == "__main__":
    main()
