"""A run's output folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from aqfnet_d2.checkpoint import Checkpoint, write_checkpoint
from aqfnet_d2.errors import InputError
from aqfnet_d2.files import encode, replacing, write_json
from aqfnet_d2.output_folder import locked

LAST, BEST, FINAL = "model_last.pth", "model_best.pth", "model_final.pth"
CONFIG, SCORES, LOG = "config.yaml", "scores.json", "log.txt"
_FILES = (LAST, BEST, FINAL, CONFIG, SCORES, LOG, "metrics.json", "predictor.yaml")


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if encode(str(path)).decode() != str(path):
            raise InputError(f"{encode(str(path)).decode()}: TensorBoard needs a run's folder to be named in UTF-8")

    def refuse_data_folder(self, data: object) -> None:
        if isinstance(data, str) and Path(data).exists() and self.path.exists():
            folder = Path(data) if Path(data).is_dir() else Path(data).parent
            if folder.samefile(self.path):
                raise InputError(f"{self.path} is the data's own folder; give the run another")

    def refuse_overwriting(self, resume: bool) -> None:
        """A fresh start may not replace an earlier run."""
        if resume and (self.path / LAST).exists():
            return
        # A run that was killed between its first best and its first resumable checkpoint may start again.
        for name in (FINAL,) if resume else (LAST, FINAL, BEST):
            if (self.path / name).exists():
                advice = f"there is no {LAST} to resume from" if resume else "add --resume to go on with it"
                raise InputError(
                    f"{self.path / name} is from an earlier run: {advice}, or choose another output folder"
                )

    @contextmanager
    def owned(self, resume: bool) -> Iterator[None]:
        """Locks the folder for this run."""
        with locked(self.path, "train") as folder:
            self.refuse_overwriting(resume)
            if not (resume and (self.path / LAST).exists()):
                folder.refuse_overwriting(_FILES)
            folder.claim(_FILES)
            yield

    def save(self, name: str, checkpoint: Checkpoint) -> None:
        write_checkpoint(checkpoint, self.path / name)

    def save_scores(self, scores: dict[str, dict[str, float]]) -> None:
        write_json(self.path / SCORES, scores)

    def save_predictor_config(self, device: str) -> None:
        """A yacs config with stock keys only, for `DefaultPredictor` and SAHI. The model does the one resize."""
        model = {"META_ARCHITECTURE": "AQFNet", "WEIGHTS": str((self.path / BEST).resolve()), "DEVICE": device}
        config = {"VERSION": 2, "MODEL": model, "INPUT": {"FORMAT": "BGR", "MIN_SIZE_TEST": 0}}
        with replacing(self.path / "predictor.yaml") as file:
            yaml.safe_dump(config, file, encoding="utf-8")

    def forget_metrics_from(self, step: int) -> None:
        """Drops the lines of steps that are about to be run again, and a line that a crash cut short."""
        path = self.path / "metrics.json"
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        with replacing(path) as file:
            file.writelines(line for line in lines if line.endswith(b"}\n") and json.loads(line)["iteration"] < step)
