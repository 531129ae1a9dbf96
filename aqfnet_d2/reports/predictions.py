"""Writes each frame's result as it comes, so that no more than a few pictures are in memory."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Any

from aqfnet_d2.boxes import to_xywh
from aqfnet_d2.concurrency import map_ahead
from aqfnet_d2.datasets.evaluation.coco import coco_results
from aqfnet_d2.detections import Detections
from aqfnet_d2.errors import InputError
from aqfnet_d2.files import encode, write_text
from aqfnet_d2.inputs import is_video
from aqfnet_d2.output_folder import OutputFolder
from aqfnet_d2.pictures import Frame
from aqfnet_d2.pictures.frame import WindowedFrame, memory_weight
from aqfnet_d2.reports.drawing import draw_boxes, save_jpeg
from aqfnet_d2.reports.tables import BYTE_ORDER_MARK, csv_rows

_RESULTS, _TABLE, _CLASSES = "predictions.json", "predictions.csv", "predicted_labels/classes.txt"
_CSV_HEADER = ["file_name", "frame", "class", "category_id", "score", "x", "y", "width", "height"]
_LONGEST_WINDOWED = 4096  # The side of the annotated picture of a frame that is too large to decode whole.
Result = tuple[Frame, Detections]


class PredictionWriter:
    def __init__(
        self, class_names: list[str], class_ids: list[int], out: OutputFolder, pictures: bool, csv: bool, yolo: bool
    ) -> None:
        self.class_names, self.class_ids = class_names, class_ids
        self.out = out
        self.pictures, self.csv, self.yolo = pictures, csv, yolo
        self._video: Any = None

    def write(self, names: dict[Path, str], results: Iterator[Result]) -> Iterator[Result]:
        """Passes each result on once it is written. However it ends, the files are whole."""
        self._refuse_clashes(names)
        if self.yolo:
            write_text(
                self.out.file(_CLASSES), "".join(" ".join(name.splitlines()) + "\n" for name in self.class_names)
            )
        with ExitStack() as files:
            listed, separator = files.enter_context(self.out.file(_RESULTS).open("wb")), "\n"
            listed.write(b"[")
            files.callback(listed.write, b"\n]\n")
            if self.csv:
                table = files.enter_context(self.out.file(_TABLE).open("wb"))
                table.write(encode(BYTE_ORDER_MARK + csv_rows([_CSV_HEADER])))
            for index, (frame, found) in enumerate(self._with_frame_files(results)):
                if len(found):
                    listed.write(encode(separator + self._json(frame, found, index)))
                    separator = ",\n"
                if self.csv:
                    table.write(encode(self._csv(frame, found)))
                yield frame, found

    def _refuse_clashes(self, names: dict[Path, str]) -> None:
        targets = [_RESULTS, *[_TABLE] * self.csv, *[_CLASSES] * self.yolo]
        targets += [_picture_name(name) for name in names.values() if self.pictures]
        targets += [_label_name(name, None) for name in names.values() if self.yolo]
        for target, writers in Counter(targets).most_common(1):
            if writers > 1:
                raise InputError(f"two inputs would both be written to {self.out.path / target}; rename one")
        for file in names:
            if file.resolve().is_relative_to((self.out.path / "annotated").resolve()):
                raise InputError(f"{file} is where results would be written; choose another --out")
        self.out.refuse_overwriting(targets)

    def _with_frame_files(self, results: Iterator[Result]) -> Iterator[Result]:
        """Pictures are drawn and encoded on other threads; a video's on one, to keep their order."""
        if not (self.pictures or self.yolo):
            yield from results
        for video, group in groupby(results, lambda result: result[0].number is not None and result[0].path):
            try:
                yield from map_ahead(
                    self._save, group, 8, lambda result: memory_weight(result[0]), 1 if video else None
                )
            finally:
                finished, self._video = self._video, None
                if finished:
                    finished.close()

    def _save(self, result: Result) -> Result:
        frame, found = result
        if self.yolo:
            write_text(self.out.file(_label_name(frame.name, frame.number)), _yolo_rows(found, frame.size[::-1]))
        if self.pictures:
            picture = frame.overview(_LONGEST_WINDOWED) if isinstance(frame, WindowedFrame) else frame.picture
            name = _picture_name(frame.name)
            boxes = found.boxes * (picture.shape[1] / frame.size[1])
            drawn = draw_boxes(picture, boxes, found.classes, self.class_names, found.scores)
            if frame.number is None:
                save_jpeg(drawn, self.out.file(name))
            else:
                from aqfnet_d2.pictures.video import VideoWriter  # PyAV takes a while to import.

                self._video = self._video or VideoWriter(self.out.file(name), drawn.shape[:2], self.out.path / name)
                self._video.write(drawn, frame.seconds)
        return result

    def _json(self, frame: Frame, found: Detections, image_id: int) -> str:
        place = {"file_name": frame.name} | ({} if frame.number is None else {"frame": frame.number})
        rows = zip(coco_results(found, image_id, self.class_ids), found.classes.tolist(), strict=True)
        named = [row | place | {"category_name": self.class_names[index]} for row, index in rows]
        return json.dumps(named, ensure_ascii=False)[1:-1]

    def _csv(self, frame: Frame, found: Detections) -> str:
        names, ids = self.class_names, self.class_ids
        rows = zip(to_xywh(found.boxes).round(2).tolist(), found.scores.round(4), found.classes, strict=True)
        return csv_rows([frame.name, frame.number, names[i], ids[i], score, *box] for box, score, i in rows)


def _picture_name(name: str) -> str:
    endings = (".mp4",) if is_video(Path(name)) else (".jpg", ".jpeg")
    return f"annotated/{name}{'' if name.lower().endswith(endings) else endings[0]}"


def _label_name(name: str, number: int | None) -> str:
    stem = PurePosixPath(name).with_suffix("")
    return f"predicted_labels/{stem}.txt" if number is None else f"predicted_labels/{name}/{number:06d}.txt"


def _yolo_rows(found: Detections, size: tuple[int, ...]) -> str:
    boxes = to_xywh(found.boxes) / (size * 2)
    rows = zip(found.classes.tolist(), boxes.tolist(), strict=True)
    return "".join(f"{index} {x + w / 2:.6f} {y + h / 2:.6f} {w:.6f} {h:.6f}\n" for index, (x, y, w, h) in rows)
