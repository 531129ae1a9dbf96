"""Runs a predictor over inputs and writes each result as it comes, so that memory stays flat."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from aqfnet_d2.boxes import to_xywh
from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.datasets.evaluation.coco import coco_results
from aqfnet_d2.deploy import Predictor
from aqfnet_d2.deploy.inputs import Frame, Inputs, is_video
from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError
from aqfnet_d2.files import replacing, write_text
from aqfnet_d2.pictures.frame import memory_weight
from aqfnet_d2.reports.drawing import draw_boxes, save_jpeg
from aqfnet_d2.reports.tables import BYTE_ORDER_MARK, csv_rows

RESULTS, PICTURES, YOLO_LABELS = "predictions.json", "annotated", "predicted_labels"
_CSV_HEADER = ["file_name", "frame", "class", "category_id", "score", "x", "y", "width", "height"]
Result = tuple[Frame, Detections]


def find_inputs(paths: list[str], out: Path) -> Inputs:
    """Passes over the pictures of an earlier run into `out`, and refuses any other input that lies among them."""
    pictures = (out / PICTURES).resolve()
    inputs = Inputs(paths, skip=pictures if (out / RESULTS).exists() else None)
    for file in inputs.names:
        if file.resolve().is_relative_to(pictures):
            raise InputError(f"{file} is where results would be written; choose another --out")
    return inputs


class PredictionWriter:
    def __init__(self, predictor: Predictor, out: Path, *, pictures: bool, csv: bool, yolo: bool) -> None:
        self.predictor = predictor
        self.out = out
        self.pictures, self.csv, self.yolo = pictures, csv, yolo
        self.frames = self.detections = 0

    def write(self, inputs: Inputs) -> None:
        """After Ctrl-C the files are whole, with the frames done so far."""
        self._refuse_clashes(inputs)
        self.out.mkdir(parents=True, exist_ok=True)
        interrupted = False
        with ExitStack() as files:
            results = files.enter_context(replacing(self.out / RESULTS))
            table = files.enter_context(replacing(self.out / "predictions.csv")) if self.csv else None
            results.write(b"[")
            if table:
                table.write((BYTE_ORDER_MARK + csv_rows([_CSV_HEADER])).encode())
            try:
                for frame, found in self._with_frame_files(inputs.detect(self.predictor)):
                    results.write(self._json(frame, found).encode())
                    if table:
                        table.write(self._csv(frame, found).encode())
                    self.frames, self.detections = self.frames + 1, self.detections + len(found.scores)
            except KeyboardInterrupt:
                interrupted = True
            results.write(b"\n]\n")
        if self.yolo:
            (self.out / YOLO_LABELS).mkdir(exist_ok=True)
            lines = [" ".join(name.splitlines()) + "\n" for name in self.predictor.class_names]
            write_text(self.out / YOLO_LABELS / "classes.txt", "".join(lines))
        if interrupted:
            raise KeyboardInterrupt

    def _refuse_clashes(self, inputs: Inputs) -> None:
        targets = [self._picture_path(file, name) for file, name in inputs.names.items() if self.pictures]
        targets += [self._label_path(name, None) for name in inputs.names.values() if self.yolo]
        for target, writers in Counter(targets).most_common(1):
            if writers > 1:
                raise InputError(f"two inputs would both be written to {target}; rename one")

    def _picture_path(self, file: Path, name: str) -> Path:
        endings = (".mp4",) if is_video(file) else (".jpg", ".jpeg")
        return self.out / PICTURES / (name if name.lower().endswith(endings) else name + endings[0])

    def _label_path(self, name: str, number: int | None) -> Path:
        stem = PurePosixPath(name).with_suffix("")
        return self.out / YOLO_LABELS / (f"{stem}.txt" if number is None else f"{name}/{number:06d}.txt")

    def _with_frame_files(self, results: Iterator[Result]) -> Iterator[Result]:
        """Pictures are drawn and encoded on other threads; a video's on one, to keep their order."""
        if not (self.pictures or self.yolo):
            yield from results
        for video, group in groupby(results, lambda result: is_video(result[0].path) and result[0].path):
            self._video = cv2.VideoWriter()
            try:
                yield from map_ahead(self._save, group, 8, lambda r: memory_weight(r[0].picture), 1 if video else None)
            finally:
                self._video.release()

    def _save(self, result: Result) -> Result:
        frame, found = result
        if self.yolo:
            (path := self._label_path(frame.name, frame.number)).parent.mkdir(parents=True, exist_ok=True)
            write_text(path, _yolo_rows(found, frame.picture.shape[1::-1]))
        if self.pictures:
            drawn = draw_boxes(frame.picture, found.boxes, found.classes, self.predictor.class_names, found.scores)
            path = self._picture_path(frame.path, frame.name)
            if frame.number is None:
                save_jpeg(drawn, path)
            else:
                self._add_to_video(drawn, path, frame.rate)
        return result

    def _add_to_video(self, picture: np.ndarray, path: Path, rate: float) -> None:
        if not self._video.isOpened():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)  # Were it a link to an input, that would be written through.
            if not self._video.open(str(path), cv2.VideoWriter.fourcc(*"mp4v"), rate or 25, picture.shape[1::-1]):
                raise InputError(f"cannot write {path}")
        self._video.write(picture)

    def _json(self, frame: Frame, found: Detections) -> str:
        place = {"file_name": frame.name} | ({} if frame.number is None else {"frame": frame.number})
        rows = zip(coco_results(found, self.frames, self.predictor.class_ids), found.classes.tolist(), strict=True)
        named = [row | place | {"category_name": self.predictor.class_names[index]} for row, index in rows]
        return ("," * bool(self.detections) + "\n" + json.dumps(named, ensure_ascii=False)[1:-1]) if named else ""

    def _csv(self, frame: Frame, found: Detections) -> str:
        names, ids = self.predictor.class_names, self.predictor.class_ids
        rows = zip(to_xywh(found.boxes).round(2).tolist(), found.scores.round(4), found.classes, strict=True)
        return csv_rows([frame.name, frame.number, names[i], ids[i], score, *box] for box, score, i in rows)


def _yolo_rows(found: Detections, size: tuple[int, ...]) -> str:
    boxes = to_xywh(found.boxes) / (size * 2)
    rows = zip(found.classes.tolist(), boxes.tolist(), strict=True)
    return "".join(f"{index} {x + w / 2:.6f} {y + h / 2:.6f} {w:.6f} {h:.6f}\n" for index, (x, y, w, h) in rows)
