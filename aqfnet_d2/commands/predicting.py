"""`aqfnet predict`."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from aqfnet_d2.deploy import Predictor
from aqfnet_d2.detections import Detections
from aqfnet_d2.inputs import Inputs
from aqfnet_d2.listing import Ledger
from aqfnet_d2.output_folder import staged
from aqfnet_d2.progress import Progress
from aqfnet_d2.reports.predictions import PredictionWriter


class FrameResult(NamedTuple):
    name: str  # The file's path below the folder that holds all the inputs.
    number: int | None  # In a video, from 0.
    found: Detections


@dataclass(frozen=True)
class Predicted:
    frames: list[FrameResult]
    class_names: list[str]
    threshold: float
    failures: list[str]  # Why each unreadable file was skipped.
    ledger: Ledger


def predict(
    weights: str | Path,
    inputs: str | Path | Sequence[str | Path],
    out: str | Path | None = None,
    *,
    csv: bool = False,
    yolo: bool = False,
    pictures: bool = True,
    threshold: float | None = None,
    device: str | None = None,
    input_size: int | tuple[int, int] | None = None,
    tile: int | tuple[int, int] | Literal[False] | None = None,
    runtime: str | None = None,
    progress: bool = False,
) -> Predicted:
    """Finds objects in images, folders and videos. The options from `threshold` on are `Predictor`'s.

    `out` gets predictions.json and, if asked for, a CSV, YOLO labels and annotated pictures. After Ctrl-C its files
    are whole, with the frames done so far.
    """
    files = Inputs([inputs] if isinstance(inputs, str | Path) else inputs)
    frames, interrupted = [], False
    with nullcontext() if out is None else staged(out, "predict") as folder:
        predictor = Predictor(weights, threshold, device, input_size=input_size, tile=tile, runtime=runtime)
        total = files.frame_count()
        results = predictor.detect(files.frames(2 * predictor.batch_size), total)
        if folder:
            writer = PredictionWriter(predictor.class_names, predictor.class_ids, folder, pictures, csv, yolo)
            results = writer.write(files.names, results)
        try:
            for frame, found in Progress(progress)(results, "Detecting", total, "frame"):
                frames.append(FrameResult(frame.name, frame.number, found))
        except KeyboardInterrupt:
            interrupted = True
        finally:
            results.close()  # type: ignore[attr-defined]
    if interrupted:
        raise KeyboardInterrupt
    return Predicted(frames, predictor.class_names, predictor.threshold, files.failures, files.ledger)
